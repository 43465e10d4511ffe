package fermata

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fermata/fermata/internal/engine/codec"
	"github.com/fermata/fermata/store"
)

// Bounds on one thread of an import, which is held in memory so that it can be
// stored in one commit.
const (
	maxImportBytes   = 512 << 20
	maxImportRecords = 4_000_000
)

// The versions of an export's own lines. Each record has its own.
const (
	exportFormat         = 1
	exportFormatWithMail = 2
)

// exportLine is a line of an export: a thread's header, a record, or an entry of its mailbox.
type exportLine struct {
	Format   int            `json:"fermata,omitempty"`
	Thread   string         `json:"thread,omitempty"`
	Records  int            `json:"records,omitempty"`
	Letters  int            `json:"letters,omitempty"`
	Metadata store.Metadata `json:"metadata,omitempty"`

	Seq    int64           `json:"seq,omitempty"`
	Record json.RawMessage `json:"record,omitempty"`
	Letter *letter         `json:"letter,omitempty"`
}

// Export writes a thread, with all its history and its mailbox, as JSON lines. Exports can be
// written one after another to the same file.
func Export(ctx context.Context, s store.Store, thread string, w io.Writer) error {
	whole, err := readWhole(ctx, s, thread)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	header := exportLine{Format: exportFormat, Thread: thread, Records: len(whole.records), Letters: len(whole.letters), Metadata: whole.metadata}
	if header.Letters > 0 {
		header.Format = exportFormatWithMail
	}
	if err := lines.Encode(header); err != nil {
		return inThread(thread, err)
	}
	for _, record := range whole.records {
		if !json.Valid(record.Data) {
			return inThread(thread, fmt.Errorf("%w: record %d is not JSON", store.ErrCorrupt, record.Seq))
		}
		if err := lines.Encode(exportLine{Seq: record.Seq, Record: record.Data}); err != nil {
			return inThread(thread, err)
		}
	}
	for i := range whole.letters {
		if err := lines.Encode(exportLine{Letter: &whole.letters[i]}); err != nil {
			return inThread(thread, err)
		}
	}
	return out.Flush()
}

// Import reads what [Export] wrote into any store, and returns the IDs of the
// threads that it added, even along with an error. Each thread is checked first
// and added whole or not at all. It stops with [ErrExists] at an ID that is
// taken. One thread can be at most 512 MiB and 4,000,000 records.
func Import(ctx context.Context, s store.Store, r io.Reader) (threads []string, err error) {
	in := importer{lines: bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10)}
	for {
		header, whole, err := in.thread()
		if errors.Is(err, io.EOF) {
			return threads, nil
		} else if err != nil {
			return threads, fmt.Errorf("line %d: %w", in.number, err)
		}
		if err := createThread(ctx, s, header.Thread, whole); err != nil {
			return threads, err
		}
		threads = append(threads, header.Thread)
	}
}

type importer struct {
	lines  *bufio.Reader
	number int
	// size counts the bytes of the thread being read.
	size int
}

var errImportTooLarge = fmt.Errorf("%w: a thread is over %d MiB or %d records; prune it before exporting",
	store.ErrInvalid, maxImportBytes>>20, maxImportRecords)

func (in *importer) thread() (header exportLine, whole wholeThread, err error) {
	in.size = 0
	switch header, err = in.line(); {
	case err != nil:
		return header, whole, err
	case header.Format > exportFormatWithMail:
		return header, whole, fmt.Errorf("format %d: %w", header.Format, store.ErrNewerFormat)
	case header.Format < 1 || header.Records < 0 || header.Letters < 0:
		return header, whole, fmt.Errorf("%w: expected the first line of an exported thread", store.ErrInvalid)
	case header.Records > maxImportRecords || header.Letters > maxImportRecords:
		return header, whole, errImportTooLarge
	}
	whole.metadata = header.Metadata
	for len(whole.records) < header.Records {
		line, err := in.line()
		if errors.Is(err, io.EOF) || err == nil && line.Record == nil {
			err = errCutOff(header.Thread, len(whole.records), header.Records, "records")
		}
		if err != nil {
			return header, whole, err
		}
		data, err := codec.Encode(nil, line.Record) // compacts it
		if err != nil {
			return header, whole, err
		}
		whole.records = append(whole.records, store.Record{Seq: line.Seq, Data: data})
	}
	for len(whole.letters) < header.Letters {
		line, err := in.line()
		if errors.Is(err, io.EOF) || err == nil && line.Letter == nil {
			err = errCutOff(header.Thread, len(whole.letters), header.Letters, "letters")
		}
		if err != nil {
			return header, whole, err
		}
		whole.letters = append(whole.letters, *line.Letter)
	}
	return header, whole, nil
}

func errCutOff(thread string, got, want int, what string) error {
	return fmt.Errorf("%w: thread %q is cut off after %d of its %d %s", store.ErrInvalid, thread, got, want, what)
}

// line returns the next line that is not blank, or io.EOF.
func (in *importer) line() (line exportLine, err error) {
	for {
		text, err := in.next()
		if err != nil {
			return line, err
		}
		// Files that were joined together can each have brought a byte order mark.
		text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
		if len(text) == 0 {
			continue
		}
		if !utf8.Valid(text) {
			return line, fmt.Errorf("%w: it is not UTF-8", store.ErrInvalid)
		}
		if err := json.Unmarshal(text, &line); err != nil {
			return line, fmt.Errorf("%w: it is not a line of an export: %w", store.ErrInvalid, err)
		}
		return line, nil
	}
}

// next returns the next line. A [bufio.Scanner] would search a long one from its
// start after every read, and hold it twice over before finding it too long.
func (in *importer) next() ([]byte, error) {
	in.number++
	for pieces := [][]byte(nil); ; {
		piece, err := in.lines.ReadSlice('\n')
		if in.size += len(piece); in.size > maxImportBytes {
			return nil, errImportTooLarge
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			pieces = append(pieces, bytes.Clone(piece))
			continue
		}
		text := bytes.Join(append(pieces, piece), nil)
		if errors.Is(err, io.EOF) && len(text) > 0 {
			err = nil
		}
		return text, err
	}
}
