package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func envName(flag string) string {
	return "FERMATA_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func env(flag string) string { return strings.TrimSpace(os.Getenv(envName(flag))) }

// fromEnv gives the flags that were left out their values from the environment.
func fromEnv(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if value := env(flag.Name); !flag.Changed && value != "" && err == nil && flag.Value.Set(value) != nil {
			err = usagef("%s is not a value for --%s", envName(flag.Name), flag.Name) // it may be a secret
		}
	})
	return err
}

// choice is a flag that takes some of a few words, in any letter case.
type choice struct {
	words, chosen []string
	// many allows several, repeated or joined by commas.
	many bool
}

func addChoice(cmd *cobra.Command, c *choice, name, usage string, words ...string) {
	c.words = words
	cmd.Flags().Var(c, name, usage+": "+strings.Join(words, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // it was just added
}

func (c *choice) Set(text string) error {
	if !c.many {
		c.chosen = nil
	}
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		if word = strings.TrimSpace(word); !slices.Contains(c.words, word) || !c.many && c.chosen != nil {
			return fmt.Errorf("it takes one of %s", strings.Join(c.words, ", "))
		}
		c.chosen = append(c.chosen, word)
	}
	return nil
}

func (c *choice) String() string { return strings.Join(c.chosen, ",") }
func (c *choice) Type() string   { return "word" }

// age is a flag like a [time.Duration] that also takes days and weeks.
type age time.Duration

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])(.*)$`)

func (a *age) Set(text string) (err error) {
	var days, rest time.Duration
	text = strings.ReplaceAll(text, " ", "")
	if parts := daysOrWeeks.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // they are digits
		if days, text = time.Duration(count)*24*time.Hour, parts[3]; parts[2] == "w" {
			days *= 7
		}
	}
	if text != "" {
		rest, err = time.ParseDuration(text) // it refuses "M", which might mean months
	}
	if err != nil || rest < 0 || days+rest <= 0 {
		return errors.New("it takes a time such as 90m, 12h, 30d or 2w")
	}
	*a = age(days + rest)
	return nil
}

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Type() string { return "age" }

func checkpointArg(text string) (string, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(text), "#"), 10, 64)
	if err != nil || id < 1 {
		return "", usagef("%q is not a checkpoint; take a number from the thread's history", text)
	}
	return strconv.FormatInt(id, 10), nil
}
