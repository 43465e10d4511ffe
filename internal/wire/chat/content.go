package chat

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"

	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
)

// layout is the list of blocks that a client sent, less their text and data.
// Those are in the message, where models and nodes find them, and are stored once.
type layout struct {
	Blocks []block `json:"blocks"`
	// Sum is the [checksum] of the message that the blocks were taken from.
	Sum uint32 `json:"sum"`
}

// block is one entry of a [layout].
type block struct {
	// Part is the field of the message that has the block's payload. It is empty
	// for a block that means nothing to us, which Rest then holds whole.
	Part part            `json:"part,omitempty"`
	Rest json.RawMessage `json:"rest,omitempty"`
	// Path leads to the payload's member, with dots. It is empty for a bare string.
	Path string `json:"path,omitempty"`
	Form form   `json:"form,omitempty"`
	// Size is the length of a text block.
	Size int `json:"size,omitempty"`
}

type part string

const (
	partText  part = "text"
	partImage part = "image"
	partFile  part = "file"
)

// parts has the block types of LangChain, OpenAI and Anthropic that a model can be shown.
var parts = map[string]part{
	"text": partText, "input_text": partText, "output_text": partText,
	"image": partImage, "image_url": partImage, "input_image": partImage,
	"file": partFile, "input_file": partFile, "document": partFile, "text-plain": partFile,
	"audio": partFile, "input_audio": partFile, "video": partFile,
}

// form is how the payload of an image or a file is written.
type form string

const (
	formURL    form = "url" // a data: URL among them
	formBase64 form = "base64"
	formText   form = "text"
)

// payloadPaths are the places where those blocks keep their payload.
var payloadPaths = []string{
	"url", "image_url", "image_url.url", "file_url", "source.url",
	"data", "base64", "file_data", "file.file_data", "source.data", "input_audio.data", "text",
}

// decodeContent fills in m's text, images and files. The layout is zero if
// [plainBlocks] gives the same content again.
func decodeContent(content json.RawMessage, m *llm.Message) (layout, error) {
	if wire.IsNull(content) || json.Unmarshal(content, &m.Text) == nil {
		return layout{}, nil
	}
	var sent wire.List[json.RawMessage]
	if err := json.Unmarshal(content, &sent); err != nil {
		return layout{}, err
	}
	var l layout
	var text strings.Builder
	for i, raw := range sent {
		b, err := decodeBlock(raw, &text, m)
		if err != nil {
			return layout{}, fmt.Errorf("block %d: %w", i+1, err)
		}
		l.Blocks = append(l.Blocks, b)
	}
	m.Text = text.String()
	if l.Blocks == nil || sameJSON(content, layout{}.content(*m)) {
		return layout{}, nil
	}
	l.Sum = checksum(*m)
	return l, nil
}

func decodeBlock(raw json.RawMessage, text *strings.Builder, m *llm.Message) (block, error) {
	var members wire.Object
	var bare string
	if json.Unmarshal(raw, &members) != nil {
		if json.Unmarshal(raw, &bare) != nil {
			return block{}, errors.New("it must be a string or an object")
		}
		text.WriteString(bare)
		return block{Part: partText, Size: len(bare)}, nil
	}
	b := block{Part: parts[members.Text("type")]}
	// A file that a provider holds is not ours to hand to a model: its ID could be anybody's.
	_, held := firstText(members, "file_id", "fileId", "id", "file.file_id", "source.file_id")
	path, payload := firstText(members, payloadPaths...)
	switch {
	case b.Part == partText:
		b.Path, b.Size = "text", len(members.Text("text"))
		text.WriteString(members.Text("text"))
	case b.Part == "", payload == "" && (held != "" || members["source"] != nil):
		return block{Rest: raw}, nil
	default:
		b.Path, b.Form = path, formOf(members, path, payload)
		f, err := decodeFile(members, b.Form, payload)
		if err != nil {
			return block{}, err
		}
		if b.Part == partImage {
			m.Images = append(m.Images, llm.Image{URL: f.URL, MediaType: f.MediaType, Data: f.Data})
		} else {
			m.Files = append(m.Files, f)
		}
	}
	b.Rest = withText(members, b.Path, "")
	return b, nil
}

func formOf(members wire.Object, path, payload string) form {
	switch {
	case path == "text", members.Child("source").Text("type") == "text":
		return formText
	case strings.HasSuffix(path, "url"), strings.HasPrefix(payload, "data:"):
		return formURL
	}
	return formBase64
}

func decodeFile(members wire.Object, written form, payload string) (f llm.File, err error) {
	_, f.Name = firstText(members, "filename", "file.filename", "metadata.filename", "metadata.name", "extras.filename", "title", "name")
	_, f.MediaType = firstText(members, "mimeType", "mime_type", "source.media_type")
	if format := members.Child("input_audio").Text("format"); format != "" {
		f.MediaType = "audio/" + format
	}
	head, body, inline := strings.Cut(payload, ";base64,")
	switch {
	case written == formText:
		f.MediaType, f.Data = cmp.Or(f.MediaType, "text/plain"), []byte(payload)
		return f, nil
	case inline && strings.HasPrefix(head, "data:"):
		f.MediaType, payload = strings.TrimPrefix(head, "data:"), body
	case written == formURL:
		f.URL = payload
		return f, nil
	}
	f.Data, err = base64.StdEncoding.DecodeString(payload)
	if err != nil || len(f.Data) == 0 || f.MediaType == "" {
		return f, errors.New("an image or a file needs a URL, or base64 data and a MIME type")
	}
	return f, nil
}

// content returns m's content in the blocks that the client sent. If m has been
// edited since, they no longer fit, and only those that mean nothing to us stay.
func (l layout) content(m llm.Message) json.RawMessage {
	if blocks, ok := l.refill(m); ok {
		return wire.Raw(blocks)
	}
	var unknown []any
	for _, b := range l.Blocks {
		if b.Part == "" {
			unknown = append(unknown, b.Rest)
		}
	}
	if len(m.Images)+len(m.Files)+len(unknown) == 0 {
		return wire.Raw(m.Text)
	}
	return wire.Raw(append(plainBlocks(m), unknown...))
}

func (l layout) refill(m llm.Message) (blocks []json.RawMessage, ok bool) {
	if l.Blocks == nil || l.Sum != checksum(m) {
		return nil, false
	}
	for _, b := range l.Blocks {
		var payload string
		switch {
		case b.Part == "":
			blocks = append(blocks, b.Rest)
			continue
		case b.Part == partText && 0 <= b.Size && b.Size <= len(m.Text):
			payload, m.Text = m.Text[:b.Size], m.Text[b.Size:]
		case b.Part == partImage && len(m.Images) > 0:
			payload, m.Images = b.Form.write(asFile(m.Images[0])), m.Images[1:]
		case b.Part == partFile && len(m.Files) > 0:
			payload, m.Files = b.Form.write(m.Files[0]), m.Files[1:]
		default:
			return nil, false
		}
		var members wire.Object
		_ = json.Unmarshal(b.Rest, &members) // a bare string has none
		blocks = append(blocks, withText(members, b.Path, payload))
	}
	// Content that the blocks leave out would reach the model, and not whoever reads the thread.
	return blocks, len(m.Text)+len(m.Images)+len(m.Files) == 0
}

func (written form) write(f llm.File) string {
	switch written {
	case formText:
		return string(f.Data)
	case formBase64:
		return base64.StdEncoding.EncodeToString(f.Data)
	default:
		return f.Source()
	}
}

// plainBlocks returns the content of a message that no client has laid out.
func plainBlocks(m llm.Message) (blocks []any) {
	if m.Text != "" {
		blocks = append(blocks, map[string]string{"type": "text", "text": m.Text})
	}
	for _, image := range m.Images {
		blocks = append(blocks, map[string]any{"type": "image_url", "image_url": map[string]string{"url": image.Source()}})
	}
	for _, f := range m.Files {
		b := map[string]any{"type": "file", "source_type": formURL, "url": f.URL}
		if f.URL == "" {
			b = map[string]any{"type": "file", "source_type": formBase64, "data": f.Data}
		}
		if f.MediaType != "" {
			b["mimeType"], b["mime_type"] = f.MediaType, f.MediaType // for JavaScript, and for Python
		}
		if f.Name != "" {
			b["metadata"] = map[string]string{"filename": f.Name}
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// checksum changes when a message's content does.
func checksum(m llm.Message) uint32 {
	sum := crc32.NewIEEE()
	_, _ = fmt.Fprintln(sum, m.Text)
	for _, image := range m.Images {
		_, _ = fmt.Fprintln(sum, image.URL, image.MediaType, crc32.ChecksumIEEE(image.Data))
	}
	for _, f := range m.Files {
		_, _ = fmt.Fprintln(sum, f.Name, f.URL, f.MediaType, crc32.ChecksumIEEE(f.Data))
	}
	return sum.Sum32()
}

func asFile(image llm.Image) llm.File {
	return llm.File{URL: image.URL, MediaType: image.MediaType, Data: image.Data}
}

// firstText returns the first of the paths at which members has a string that is not empty.
func firstText(members wire.Object, paths ...string) (path, text string) {
	for _, path := range paths {
		if outer, inner, nested := strings.Cut(path, "."); nested {
			text = members.Child(outer).Text(inner)
		} else {
			text = members.Text(path)
		}
		if text != "" {
			return path, text
		}
	}
	return "", ""
}

// withText sets the string at a path, and returns the whole.
func withText(members wire.Object, path, text string) json.RawMessage {
	if path == "" || members == nil {
		return wire.Raw(text)
	}
	name, rest, _ := strings.Cut(path, ".")
	members[name] = withText(members.Child(name), rest, text)
	return wire.Raw(members)
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
