package wire

// Extent is how much structure a JSON text has. Decoding costs in proportion to
// that, and far more than the text's length suggests: "{}," is three bytes.
type Extent struct {
	// Depth is the deepest nesting, and Containers the number of objects and arrays.
	Depth, Containers int
	// Commas counts those between values at every depth, and OuterCommas those of the outermost value.
	Commas, OuterCommas int
}

// Measure reads a text once and allocates nothing. It does not check that the text is valid.
func Measure(data []byte) (e Extent) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			depth++
			e.Depth, e.Containers = max(e.Depth, depth), e.Containers+1
		case c == '}' || c == ']':
			depth--
		case c == ',':
			e.Commas++
			if depth == 1 {
				e.OuterCommas++
			}
		}
	}
	return e
}
