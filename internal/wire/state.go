package wire

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// State is a thread at one checkpoint.
type State struct {
	Values           Object          `json:"values"`
	Next             List[string]    `json:"next"`
	Tasks            List[Task]      `json:"tasks"`
	Interrupts       List[Interrupt] `json:"interrupts"`
	Checkpoint       *Checkpoint     `json:"checkpoint"`
	ParentCheckpoint *Checkpoint     `json:"parent_checkpoint"`
	Metadata         Object          `json:"metadata"`
	CreatedAt        *time.Time      `json:"created_at"`
}

// Task is a task of the step that follows a checkpoint.
type Task struct {
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Path       List[any]       `json:"path"`
	Error      *string         `json:"error"`
	Interrupts List[Interrupt] `json:"interrupts"`
	// Checkpoint or State leads into the task's subgraph, if it has one.
	Checkpoint *Checkpoint     `json:"checkpoint"`
	State      *State          `json:"state"`
	Result     json.RawMessage `json:"result"`
}

// Checkpoint points into a thread. With no ID it means the latest checkpoint
// of the namespace, which is "node:task" for each subgraph level, joined by "|".
type Checkpoint struct {
	ThreadID string `json:"thread_id,omitempty"`
	NS       string `json:"checkpoint_ns"`
	ID       string `json:"checkpoint_id"`
	Map      Object `json:"checkpoint_map,omitempty"`
}

// MarshalJSON leaves out the ID of a subgraph that has no checkpoint yet.
func (c Checkpoint) MarshalJSON() ([]byte, error) {
	type plain Checkpoint
	if c.ID != "" || c.NS == "" {
		return json.Marshal(plain(c))
	}
	return json.Marshal(map[string]string{"thread_id": c.ThreadID, "checkpoint_ns": c.NS})
}

// keyFollows marks, in the map of a task's checkpoint, that it stands for the task's subgraph.
const keyFollows = "fermata:latest"

// Following returns the checkpoint of a task. It has the ID of the subgraph's
// latest checkpoint and yet, like LangGraph's, means the subgraph as it then stands
// when a client sends it back.
func (c Checkpoint) Following() *Checkpoint {
	c.Map = Object{keyFollows: Raw(c.ID)}
	return &c
}

// UnmarshalJSON also accepts the other forms that clients send: a bare ID, and
// a checkpoint inside {"configurable": ...}.
func (c *Checkpoint) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.ID)
	}
	type plain Checkpoint
	var either struct {
		plain
		Configurable *plain `json:"configurable"`
	}
	if err := json.Unmarshal(data, &either); err != nil {
		return err
	}
	*c = Checkpoint(either.plain)
	if either.Configurable != nil {
		*c = Checkpoint(*either.Configurable)
	}
	if c.NS != "" && c.ID != "" && c.Map.Text(keyFollows) == c.ID {
		c.ID, c.Map = "", nil
	}
	return nil
}

// CheckpointID spells a checkpoint's number. It is padded, because clients
// order checkpoints by comparing their IDs as text. Number 0 is the empty
// thread, from which the first input follows.
func CheckpointID(seq int64) string { return fmt.Sprintf("%012d", seq) }

// ParseCheckpointID undoes [CheckpointID]. The padding is optional.
func ParseCheckpointID(id string) (int64, error) {
	seq, err := strconv.ParseInt(id, 10, 64)
	if err != nil || seq < 0 {
		return 0, Errorf(CodeNotFound, "there is no checkpoint %q; take an id from the thread's history", id)
	}
	return seq, nil
}

const inputSuffix = "-input"

// InputID names the moment at which the input of a checkpoint had arrived, and was
// not yet applied. LangGraph has a checkpoint there. It sorts just before the checkpoint's own ID.
func InputID(seq int64) string { return CheckpointID(seq-1) + inputSuffix }

// ParseInputID undoes [InputID].
func ParseInputID(id string) (seq int64, ok bool) {
	number, ok := strings.CutSuffix(id, inputSuffix)
	seq, err := ParseCheckpointID(number)
	return seq + 1, ok && err == nil && seq+1 > 0
}

// StateQuery asks for the state at a checkpoint.
type StateQuery struct {
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Subgraphs  bool        `json:"subgraphs,omitempty"`
	// Select names the only members to send. "values.NAME" is one field of the state.
	Select []string `json:"select,omitempty"`
}

// StateUpdate edits a thread, or forks it when it names an earlier checkpoint.
type StateUpdate struct {
	Values       Object      `json:"values,omitempty"`
	AsNode       string      `json:"as_node,omitempty"`
	Checkpoint   *Checkpoint `json:"checkpoint,omitempty"`
	CheckpointID string      `json:"checkpoint_id,omitempty"`
}

// StateUpdated is the reply to a [StateUpdate].
type StateUpdated struct {
	Checkpoint *Checkpoint `json:"checkpoint"`
	// Configurable repeats the checkpoint where the JavaScript client looks for it.
	Configurable *Checkpoint `json:"configurable"`
}

// HistoryQuery asks for a page of a thread's checkpoints, newest first.
type HistoryQuery struct {
	Limit    int         `json:"limit,omitempty"`
	Before   *Checkpoint `json:"before,omitempty"`
	Metadata Object      `json:"metadata,omitempty"`
	// Checkpoint selects a subgraph by its namespace.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// Select is as in a [StateQuery].
	Select []string `json:"select,omitempty"`
	// Subgraphs, which only Fermata knows, includes the checkpoints of every depth.
	Subgraphs bool `json:"subgraphs,omitempty"`
}
