package memory_test

import (
	"testing"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memory.New() })
}

func TestMailbox(t *testing.T) {
	storetest.RunMailbox(t, func(*testing.T) store.Store { return memory.New() })
}

func TestItems(t *testing.T) {
	storetest.RunItems(t, func(*testing.T) store.Items { return memory.New() })
}
