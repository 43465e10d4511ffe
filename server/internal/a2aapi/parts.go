package a2aapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/typed"
	"github.com/fermata/fermata/internal/wire"
	"github.com/fermata/fermata/llm"
	"github.com/fermata/fermata/server/internal/core"
	"github.com/fermata/fermata/server/internal/delegate"
)

// split returns a message's data parts, and all the rest as one message from the user.
func split(parts a2a.ContentParts) (said llm.Message, data []json.RawMessage) {
	var texts []string
	for _, part := range parts {
		switch content := part.Content.(type) {
		case a2a.Text:
			texts = append(texts, string(content))
		case a2a.Data:
			data = append(data, wire.Raw(content.Value))
		default:
			if strings.HasPrefix(strings.ToLower(part.MediaType), "image/") {
				said.Images = append(said.Images, llm.Image{URL: string(part.URL()), MediaType: part.MediaType, Data: part.Raw()})
			} else {
				said.Files = append(said.Files, llm.File{Name: part.Filename, URL: string(part.URL()), MediaType: part.MediaType, Data: part.Raw()})
			}
		}
	}
	said.Role, said.Text = llm.RoleUser, strings.Join(texts, "\n")
	return said, data
}

// inputOf takes data as fields of the state. Text and files go to the conversation. With
// none, text is a JSON object of fields, or else the value of the only field that is a string.
func inputOf(graph *core.Graph, parts a2a.ContentParts) (wire.Object, error) {
	said, data := split(parts)
	input, hasFiles := wire.Object{}, len(said.Images)+len(said.Files) > 0
	conversation := slices.IndexFunc(graph.Inputs(), core.IsHistory)
	texts := slices.DeleteFunc(slices.Clone(graph.Inputs()), func(field fermata.Field) bool {
		return wire.Object{"schema": field.Schema}.Child("schema").Text("type") != "string"
	})
	switch {
	case said.Text == "" && !hasFiles:
	case conversation >= 0:
		input[graph.Inputs()[conversation].Name] = wire.Raw([]llm.Message{said})
	case hasFiles:
		return nil, a2a.NewError(a2a.ErrUnsupportedContentType, fmt.Sprintf("graph %s has no conversation, so it takes no files", graph.ID))
	case strings.HasPrefix(strings.TrimSpace(said.Text), "{") && json.Valid([]byte(said.Text)):
		data = append(data, json.RawMessage(said.Text))
	case len(texts) == 1:
		input[texts[0].Name] = wire.Raw(said.Text)
	default:
		return nil, core.Invalid("graph %s has no one field for text; send a data part with %s", graph.ID, delegate.FieldNames(graph))
	}
	for _, part := range data {
		var fields wire.Object
		if json.Unmarshal(part, &fields) != nil {
			return nil, core.Invalid("a data part must be an object with %s", delegate.FieldNames(graph))
		}
		for name := range fields {
			if input[name] != nil {
				return nil, core.Invalid("the message gives the field %s twice", name)
			}
		}
		maps.Copy(input, fields)
	}
	return input, nil
}

// answerOf takes a data part as the answer, or as answers by question ID. Text is read
// as the command reads it, by the schema of the one question that is open.
func answerOf(report delegate.Report, parts a2a.ContentParts) (json.RawMessage, error) {
	said, data := split(parts)
	open := report.Questions
	if len(open) == 0 {
		open = report.ForOthers // so that the refusal says whose they are
	}
	switch {
	case len(open) == 0:
		return nil, wire.Errorf(wire.CodeBusy, "the task is working, and has no question to answer")
	case len(data) > 1 || len(said.Images)+len(said.Files) > 0:
		return nil, core.Invalid("an answer is text or one data part")
	case len(data) == 1 && (&wire.Command{Resume: data[0]}).Answers() != nil:
		return data[0], nil
	case len(open) > 1:
		return nil, wire.Errorf(wire.CodeAmbiguousResume, "%d questions are open; send a data part that has answers by question ID", len(open))
	case len(data) == 1:
		return wire.Raw(wire.Object{open[0].ID: data[0]}), nil
	}
	answer, err := typed.Answer(open[0], said.Text)
	if err != nil {
		return nil, wire.Errorf(wire.CodeInvalidAnswer, "%v", err)
	}
	return wire.Raw(wire.Object{open[0].ID: answer}), nil
}
