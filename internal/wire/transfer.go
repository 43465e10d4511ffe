package wire

// Prune asks for a thread's old history to be dropped.
type Prune struct {
	// Keep is how many of the root graph's newest checkpoints stay.
	Keep int `json:"keep"`
}

// Imported names the threads that an import added.
type Imported struct {
	ThreadIDs List[string] `json:"thread_ids"`
}

// Erased counts what was deleted of one caller's.
type Erased struct {
	Threads    int `json:"threads"`
	Assistants int `json:"assistants"`
	Crons      int `json:"crons"`
	Items      int `json:"items"`
}
