package typed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/wire"
)

type assignment struct {
	name, text string
	// exact means that the text is JSON.
	exact bool
}

var assigns = regexp.MustCompile(`(?s)^([\pL\pN_.$-]+)(:?)=(.*)$`)

func cutAssignment(word string) (assignment, bool) {
	parts := assigns.FindStringSubmatch(word)
	if parts == nil {
		return assignment{}, false
	}
	return assignment{name: parts[1], exact: parts[2] != "", text: parts[3]}, true
}

// Input reads words as writes to a state with these fields, or with any if there
// are none. A word is FIELD=TEXT, FIELD:=JSON or a JSON object of fields. The
// words that are none of those make one message from the user.
func Input(fields []wire.TopologyField, words []string) (fermata.Values, error) {
	in := input{fields: fields, values: fermata.Values{}}
	var prose []string
	for _, word := range words {
		var err error
		if given, ok := cutAssignment(word); ok {
			err = in.assign(given)
		} else if strings.HasPrefix(strings.TrimSpace(word), "{") {
			err = in.assignAll(word)
		} else {
			prose = append(prose, word)
		}
		if err != nil {
			return nil, err
		}
	}
	if prose == nil {
		return in.values, nil
	}
	return in.values, in.say(strings.Join(prose, " "))
}

type input struct {
	fields []wire.TopologyField
	values fermata.Values
}

func (in input) say(text string) error {
	conversations := slices.DeleteFunc(slices.Clone(in.fields), func(f wire.TopologyField) bool { return !isConversation(f) })
	switch {
	case len(conversations) != 1:
		return fmt.Errorf("say which field %q is for, as FIELD=VALUE; %s", text, in.names())
	case !utf8.ValidString(text):
		return errNotUTF8
	default:
		return in.write(conversations[0], wire.Raw([]string{text}))
	}
}

func isConversation(field wire.TopologyField) bool {
	element := parseSchema(field.Schema).Items
	return field.Kind == string(fermata.FieldKeyed) && element != nil && element.Properties["role"] != nil && element.Properties["tool_calls"] != nil
}

func (in input) assignAll(text string) error {
	data, err := JSON(text)
	if err != nil {
		return fmt.Errorf("the input: %w", err)
	}
	var object wire.Object
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	for _, name := range sortedKeys(object) {
		if err := in.assign(assignment{name: name, text: string(object[name]), exact: true}); err != nil {
			return err
		}
	}
	return nil
}

func (in input) assign(given assignment) error {
	field, err := in.field(given.name)
	if err != nil {
		return err
	}
	data, err := JSON(given.text)
	switch {
	case given.exact || err == nil && replaces(data):
	case !isConversation(field):
		data, err = value(given.text, parseSchema(field.Schema))
	case utf8.ValidString(given.text) && (err != nil || data[0] != '{' && data[0] != '['):
		data, err = wire.Raw([]string{given.text}), nil
	}
	if err != nil {
		return fmt.Errorf("field %s: %w", field.Name, err)
	}
	return in.write(field, data)
}

// replaces reports the form {"$set": v}, which nobody means as text.
func replaces(data json.RawMessage) bool {
	var members wire.Object
	return json.Unmarshal(data, &members) == nil && len(members) == 1 && members["$set"] != nil
}

// field finds a name exactly, or else in another case if that fits only one.
func (in input) field(name string) (wire.TopologyField, error) {
	var near []wire.TopologyField
	for _, field := range in.fields {
		if field.Name == name {
			return field, nil
		} else if strings.EqualFold(field.Name, name) {
			near = append(near, field)
		}
	}
	switch {
	case len(in.fields) == 0:
		return wire.TopologyField{Name: name}, nil
	case len(near) == 1:
		return near[0], nil
	default:
		return wire.TopologyField{}, fmt.Errorf("there is no field %q; %s", name, in.names())
	}
}

func (in input) names() string {
	names := make([]string, len(in.fields))
	for i, field := range in.fields {
		names[i] = field.Name
	}
	return "the state has " + cmp.Or(strings.Join(names, ", "), "no fields that are known here")
}

// write joins the arrays that are given to one field.
func (in input) write(field wire.TopologyField, data json.RawMessage) error {
	if earlier, twice := in.values[field.Name]; twice {
		var first, second []json.RawMessage
		if errors.Join(json.Unmarshal(earlier, &first), json.Unmarshal(data, &second)) != nil || first == nil || second == nil {
			return fmt.Errorf("field %s is given twice", field.Name)
		}
		data = wire.Raw(append(first, second...))
	}
	in.values[field.Name] = data
	return nil
}
