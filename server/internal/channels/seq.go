package channels

import "github.com/fermata/fermata/internal/runs"

// A seq must fit the 53 bits of a JavaScript number. From the top it holds the
// run's turn on its thread, the attempt, the place in the log, and room for the
// several events that one entry can become. Numbers thus follow from the log's
// IDs, and stay the same when the log's oldest part has been dropped.
const (
	spareBits   = 3
	attemptBits = 25 + spareBits
	turnBits    = 5 + attemptBits

	// ending is the attempt in whose place the end of the run is numbered.
	ending = 1<<(turnBits-attemptBits) - 1
)

// Before returns a seq below all those of a turn, and above those of earlier turns.
func Before(turn int64) int64 { return turn << turnBits }

// TurnOf returns the turn that the events after a seq begin in.
func TurnOf(seq int64) int64 { return seq >> turnBits }

// firstSeq leaves room before the first entry of all, for the start of the run.
func firstSeq(turn, logID int64) int64 {
	attempt, index := runs.SplitEventID(logID)
	return Before(turn) + min(attempt, ending-1)<<attemptBits + (index+1)<<spareBits
}

func endingSeq(turn int64) int64 { return Before(turn) + ending<<attemptBits }
