package fermata

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Topology is the shape of a graph, for drawing it.
type Topology struct {
	Name    string
	Version int
	// Fields and Nodes are in the order declared. Start and End are not nodes.
	Fields []Field
	Nodes  []Node
	Edges  []Edge
	// Topics are the declared ones, those of its subgraphs included, by name.
	Topics []TopicInfo
	// OnCancel are the nodes of [Builder.OnCancel].
	OnCancel []string
}

// TopicInfo describes a [Topic] that a graph declares.
type TopicInfo struct {
	Name string
	// Schema is the JSON Schema of its signals.
	Schema json.RawMessage
}

// Field describes a field of a graph's state.
type Field struct {
	Name string
	Kind FieldKind
	// Schema is the JSON Schema of its value.
	Schema json.RawMessage
}

// FieldKind says how a [Field] takes writes.
type FieldKind string

// The kinds of field.
const (
	FieldPlain   FieldKind = "plain"
	FieldList    FieldKind = "list"
	FieldKeyed   FieldKind = "keyed"
	FieldMap     FieldKind = "map"
	FieldSum     FieldKind = "sum"
	FieldReduced FieldKind = "reduced"
)

// Node describes a node.
type Node struct {
	Name             string
	Worker, Deferred bool
	// Subgraphs are the graphs that it is declared to run.
	Subgraphs []Topology
}

// Edge is one way from a node to another.
type Edge struct {
	From, To string
	Kind     EdgeKind
}

// EdgeKind says how an [Edge] was declared.
type EdgeKind string

// The kinds of edge.
const (
	EdgeStatic EdgeKind = "edge"
	EdgeRoute  EdgeKind = "route"
	EdgeJoin   EdgeKind = "join"
	EdgeSend   EdgeKind = "send"
	EdgeGoto   EdgeKind = "goto"
)

// Topology returns the graph's shape.
func (g *Graph[S]) Topology() Topology { return g.program.topology() }

// Mermaid returns the graph as a Mermaid flowchart, with its subgraphs drawn
// inside their nodes. Edges that a run may or may not take are dotted.
func (t Topology) Mermaid() string {
	var out strings.Builder
	out.WriteString("flowchart TD\n")
	t.writeMermaid(&out, "n", "  ")
	return out.String()
}

func (t Topology) writeMermaid(out *strings.Builder, prefix, indent string) {
	ids := map[string]string{Start: prefix + "_start", End: prefix + "_end"}
	fmt.Fprintf(out, "%s%s([\"start\"])\n", indent, ids[Start])
	for i, n := range t.Nodes {
		id, label := fmt.Sprint(prefix, i), mermaidText(n.Name)
		ids[n.Name] = id
		if n.Deferred {
			label += " (deferred)"
		}
		switch {
		case len(n.Subgraphs) > 0:
			fmt.Fprintf(out, "%ssubgraph %s [\"%s\"]\n", indent, id, label)
			for j, child := range n.Subgraphs {
				child.writeMermaid(out, fmt.Sprint(id, "_", j, "_n"), indent+"  ")
			}
			fmt.Fprintf(out, "%send\n", indent)
		case n.Worker:
			fmt.Fprintf(out, "%s%s[[\"%s\"]]\n", indent, id, label)
		default:
			fmt.Fprintf(out, "%s%s[\"%s\"]\n", indent, id, label)
		}
	}
	if slices.ContainsFunc(t.Edges, func(e Edge) bool { return e.To == End }) {
		fmt.Fprintf(out, "%s%s([\"end\"])\n", indent, ids[End])
	}
	for _, edge := range t.Edges {
		fmt.Fprintf(out, "%s%s %s %s\n", indent, ids[edge.From], mermaidArrow(edge.Kind), ids[edge.To])
	}
}

func mermaidArrow(kind EdgeKind) string {
	switch kind {
	case EdgeStatic:
		return "-->"
	case EdgeJoin:
		return "==>|join|"
	case EdgeSend:
		return "-.->|send|"
	default:
		return "-.->"
	}
}

// mermaidText turns into entities whatever Mermaid could read as markup.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\"#&<>`%\\*$", r) {
			fmt.Fprintf(&out, "#%d;", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
