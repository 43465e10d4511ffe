package adapt

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fermata/fermata/llm"
)

// PDF is the media type of the one kind of document that providers read.
const PDF = "application/pdf"

var (
	imageTypes   = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	audioFormats = map[string]string{"audio/wav": "wav", "audio/wave": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
)

// AudioFormat returns the name of a recording's format, or "" if models do not take it.
func AudioFormat(f llm.File) string { return audioFormats[f.MediaType] }

// HasAttachments reports whether m has images or files.
func HasAttachments(m llm.Message) bool { return len(m.Images)+len(m.Files) > 0 }

// withReadableAttachments keeps the attachments that the model can take. A text
// file joins the message's text, and of any other the model is told that it is there.
func withReadableAttachments(m llm.Message, rules Rules) llm.Message {
	images, files := m.Images, m.Files
	m.Images, m.Files = nil, nil
	for _, image := range images {
		addImage(&m, identify(llm.File{URL: image.URL, MediaType: image.MediaType, Data: image.Data}), rules)
	}
	for _, f := range files {
		f = identify(f)
		inline := len(f.Data) > 0
		switch {
		case slices.Contains(imageTypes, f.MediaType):
			addImage(&m, f, rules)
		case f.MediaType == PDF && !rules.Has(NoPDFs) && (inline || fetchable(f) && !rules.Has(NoPDFURLs)),
			AudioFormat(f) != "" && inline && !rules.Has(NoAudio):
			m.Files = append(m.Files, f)
		case f.URL == "" && f.MediaType != PDF && utf8.Valid(f.Data) && !bytes.Contains(f.Data, []byte{0}):
			m.Text = joinText(m.Text, fmt.Sprintf("[%s follows]\n%s\n[end of file]", describe("a file", f), f.Data))
		default:
			m.Text = joinText(m.Text, fmt.Sprintf("[%s, which cannot be shown]", describe("a file", f)))
		}
	}
	return m
}

func addImage(m *llm.Message, f llm.File, rules Rules) {
	shown := len(f.Data) > 0 && slices.Contains(imageTypes, f.MediaType)
	if f.URL != "" {
		shown = fetchable(f) && !rules.Has(NoImageURLs) && f.MediaType != "image/svg+xml"
	}
	if shown && !rules.Has(NoImages) {
		m.Images = append(m.Images, llm.Image{URL: f.URL, MediaType: f.MediaType, Data: f.Data})
	} else {
		m.Text = joinText(m.Text, fmt.Sprintf("[%s, which cannot be shown]", describe("an image", f)))
	}
}

// identify unpacks a data: URL and settles the media type. Providers refuse an
// image whose bytes are not of the type that it claims, so the bytes decide.
func identify(f llm.File) llm.File {
	if inline, ok := strings.CutPrefix(f.URL, "data:"); ok {
		head, body, _ := strings.Cut(inline, ",")
		f.URL, f.MediaType, f.Data = "", head, dataOf(head, body)
	}
	f.MediaType, _, _ = strings.Cut(strings.ToLower(f.MediaType), ";")
	if f.URL != "" {
		f.Data = nil
		if address, err := url.Parse(f.URL); err == nil && f.MediaType == "" {
			f.MediaType, _, _ = strings.Cut(mime.TypeByExtension(path.Ext(address.Path)), ";")
		}
	} else if seen := http.DetectContentType(f.Data); seen == PDF || slices.Contains(imageTypes, seen) {
		f.MediaType = seen
	}
	return f
}

// dataOf decodes the body of a data: URL. It is nil if that is malformed.
func dataOf(head, body string) []byte {
	if !strings.HasSuffix(head, ";base64") {
		text, _ := url.PathUnescape(body)
		return []byte(text)
	}
	data, err := base64.StdEncoding.DecodeString(body)
	if err != nil {
		return nil
	}
	return data
}

// fetchable reports whether a provider can be given the file's URL. Vertex AI reads gs: too.
func fetchable(f llm.File) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(f.URL), "://")
	return scheme == "https" || scheme == "http" || scheme == "gs"
}

func describe(what string, f llm.File) string {
	if f.Name != "" {
		what += fmt.Sprintf(" named %q", f.Name)
	}
	if f.MediaType != "" {
		what += fmt.Sprintf(" of type %q", f.MediaType)
	}
	if f.URL != "" {
		what += " at " + f.URL
	}
	return what
}

// PDFName returns the name of a PDF as OpenAI wants it: there, and ending in .pdf.
func PDFName(f llm.File) string {
	return strings.TrimSuffix(cmp.Or(f.Name, "document"), ".pdf") + ".pdf"
}

// attachmentsAfterResults moves the attachments of results to a message from the
// user. Nothing may come between the results of one reply, so it follows the last.
func attachmentsAfterResults(messages []llm.Message) (out []llm.Message) {
	carrier := llm.User("")
	for i, m := range messages {
		if m.Role != llm.RoleTool {
			out = append(out, m)
			continue
		}
		carrier.Images, carrier.Files = append(carrier.Images, m.Images...), append(carrier.Files, m.Files...)
		m.Images, m.Files = nil, nil
		out = append(out, m)
		if last := i+1 == len(messages) || messages[i+1].Role != llm.RoleTool; last && HasAttachments(carrier) {
			carrier.Text = "The tools returned these images."
			if len(carrier.Files) > 0 {
				carrier.Text = "The tools returned these files."
			}
			out, carrier = append(out, carrier), llm.User("")
		}
	}
	return out
}
