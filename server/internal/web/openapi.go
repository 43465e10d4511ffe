package web

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/wire"
)

type document = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)(?:\.\.\.)?\}`)

// openAPI describes the routes in OpenAPI 3.1.
func openAPI(routes []Route) json.RawMessage {
	paths, schemas := map[string]document{}, components{}
	for _, r := range routes {
		method, path, _ := strings.Cut(r.pattern, " ")
		path = strings.TrimSuffix(pathParameter.ReplaceAllString(path, "{$1}"), "{$}")
		if paths[path] == nil {
			paths[path] = document{}
		}
		paths[path][strings.ToLower(method)] = schemas.operation(r)
	}
	return wire.Raw(document{
		"openapi":  "3.1.0",
		"info":     document{"title": "Fermata", "version": Version()},
		"paths":    paths,
		"security": []document{{}, {"apiKey": []string{}}, {"bearer": []string{}}},
		"components": document{
			"schemas": schemas,
			"securitySchemes": document{
				"apiKey": document{"type": "apiKey", "in": "header", "name": wire.HeaderAPIKey},
				"bearer": document{"type": "http", "scheme": "bearer"},
			},
		},
	})
}

// components holds the schema of each struct by its name.
type components map[string]document

func (c components) operation(r Route) document {
	parameters := []document{}
	for _, match := range pathParameter.FindAllStringSubmatch(r.pattern, -1) {
		parameters = append(parameters, document{"name": match[1], "in": "path", "required": true, "schema": document{"type": "string"}})
	}
	for _, name := range r.query {
		parameters = append(parameters, document{"name": name, "in": "query", "schema": document{"type": "string"}})
	}
	responses := document{"default": document{"description": "The request was refused.", "content": c.json(TypeOf[wire.Error]())}}
	switch {
	case r.foreign:
		content := document{"application/json": document{}, "text/event-stream": document{}, "text/plain; charset=utf-8": document{}}
		responses["default"] = document{"description": "As the protocol says, unless the server refuses the request first.", "content": content}
	case r.GivesLines:
		responses["200"] = document{"description": "JSON lines.", "content": document{MediaLines: document{}}}
	case r.streams:
		responses["200"] = document{"description": "Server-sent events.", "content": document{"text/event-stream": document{}}}
	case r.reply != nil:
		responses["200"] = document{"description": "Done.", "content": c.json(r.reply)}
	default:
		responses["2XX"] = document{"description": "Done, or under way."}
	}
	operation := document{"summary": r.summary, "parameters": parameters, "responses": responses}
	if r.body != nil {
		operation["requestBody"] = document{"content": c.json(r.body)}
	} else if r.TakesLines {
		operation["requestBody"] = document{"content": document{MediaLines: document{}}}
	}
	if r.public {
		operation["security"] = []document{}
	}
	return operation
}

func (c components) json(t reflect.Type) document {
	return document{"application/json": document{"schema": c.schema(t)}}
}

// schema is written here because the usual inference cannot name or nest recursive types.
func (c components) schema(t reflect.Type) document {
	switch t {
	case TypeOf[json.RawMessage](), TypeOf[any]():
		return document{}
	case TypeOf[time.Time]():
		return document{"type": "string", "format": "date-time"}
	case TypeOf[wire.Target]():
		return document{"type": []string{"string", "object"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return document{"anyOf": []document{c.schema(t.Elem()), {"type": "null"}}}
	case reflect.Slice:
		return document{"type": "array", "items": c.schema(t.Elem())}
	case reflect.Map:
		return document{"type": "object", "additionalProperties": c.schema(t.Elem())}
	case reflect.Struct:
		if c[t.Name()] == nil {
			properties := document{}
			c[t.Name()] = document{"type": "object", "properties": properties}
			c.addProperties(properties, t)
		}
		return document{"$ref": "#/components/schemas/" + t.Name()}
	case reflect.String:
		return document{"type": "string"}
	case reflect.Bool:
		return document{"type": "boolean"}
	case reflect.Float64:
		return document{"type": "number"}
	default:
		return document{"type": "integer"}
	}
}

func (c components) addProperties(properties document, t reflect.Type) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			properties[name] = c.schema(field.Type)
		}
	}
}
