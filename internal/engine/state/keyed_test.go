package state

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/fermata/fermata/internal/engine/delta"
)

type numbered struct{ N int }

func (n numbered) Key() string { return fmt.Sprint(n.N) }

func TestALongListLoadsInOrderAndReportsItsFirstFault(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	elements := make([]delta.Element, 1001)
	for i := range elements {
		elements[i].Value = fmt.Appendf(nil, `{"N":%d}`, i)
	}
	var list Keyed[numbered]
	if err := list.load(elements); err != nil || list.Len() != len(elements) {
		t.Fatalf("loaded %d elements: %v", list.Len(), err)
	}
	for i, element := range list.All() {
		if element.N != i {
			t.Fatalf("element %d is %d", i, element.N)
		}
	}
	elements[500].Value, elements[900].Value = []byte(`{"N":true}`), []byte(`{"N":"x"}`)
	if err := new(Keyed[numbered]).load(elements); err == nil || !strings.Contains(err.Error(), "bool") {
		t.Errorf("got %v, want the error of element 500", err)
	}
}
