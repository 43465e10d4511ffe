package scenario

import (
	"context"
	"strings"
	"time"

	"github.com/fermata/fermata"
)

// slept is the value of a timer.
const slept = "slept"

func topicOf(label, name string) fermata.Topic[string] {
	return fermata.NewTopic[string](label + "!" + name)
}

func hours(n int) time.Duration { return time.Duration(n) * time.Hour }

// wait does an action that the clock or the mailbox answers.
func wait(ctx context.Context, label string, action Action) (string, error) {
	switch {
	case action.Sleep != nil:
		return slept, fermata.Sleep(ctx, hours(*action.Sleep))
	case action.Receive != "":
		return topicOf(label, action.Receive).Receive(ctx)
	case action.Drain != "":
		signals, err := topicOf(label, action.Drain).Drain(ctx)
		if len(signals) == 0 {
			return "none", err
		}
		return strings.Join(signals, "+"), err
	default:
		return race(ctx, label, action.First)
	}
}

func race(ctx context.Context, label string, rivals []Action) (string, error) {
	value := slept // unless the winner puts its own there
	cases := make([]fermata.Case, len(rivals))
	for i, rival := range rivals {
		switch {
		case rival.Sleep != nil:
			cases[i] = fermata.After(hours(*rival.Sleep))
		case rival.Receive != "":
			cases[i] = topicOf(label, rival.Receive).Into(&value)
		default:
			cases[i] = fermata.AskInto(&value, label+"?"+rival.Ask, fermata.AskOptions[string]{})
		}
	}
	_, err := fermata.First(ctx, cases...)
	return value, err
}
