package command

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/internal/demo/deploygate"
	"github.com/fermata/fermata/llm"
)

func say(format string, args ...any) { fmt.Println(printable(fmt.Sprintf(format, args...))) }

// printable spells out what a terminal would obey or hide. Requests, files and
// models all supply text, and none may redraw the diff that is being approved.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// showStep prints a line for each thing that an agent says or calls.
func showStep(update fermata.UpdateEvent) {
	for _, write := range update.Writes {
		var m llm.Message
		if json.Unmarshal(write.Value, &m) != nil || m.Role != llm.RoleAssistant {
			continue
		}
		who := m.Name
		if who == deploygate.Name {
			if who = "supervisor"; len(m.ToolCalls) == 0 {
				continue // the outcome is printed from the state
			}
		}
		if m.Text != "" {
			say("%-10s  %s", who, strings.Join(strings.Fields(m.Text), " "))
		}
		for _, call := range m.ToolCalls {
			say("%-10s  -> %s", who, strings.Join(strings.Fields(call.Name+" "+call.Args), " "))
		}
	}
}

func showDiff(approvals []agent.Approval) {
	for _, approval := range approvals {
		say("\n%s", approval.Description)
	}
}

// prompt asks for a decision, if there is a terminal to ask on.
func prompt() (approved, answered bool) {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return false, false
	}
	say("You can also stop here with Ctrl-C, and answer later with -approve or -reject.")
	for lines := bufio.NewScanner(os.Stdin); ; {
		fmt.Print("Apply this change to prod? [y/n] ")
		if !lines.Scan() {
			fmt.Println()
			return false, false
		}
		switch strings.ToLower(strings.TrimSpace(lines.Text())) {
		case "y", "yes", "approve":
			return true, true
		case "n", "no", "reject":
			return false, true
		}
	}
}

var (
	plainWord   = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	hasPassword = regexp.MustCompile(`(?i)://[^/@]*:.*@|password=`)
)

// command returns the shell command that reaches this rollout again.
func (o options) command() string {
	command := quote(os.Args[0])
	if strings.Contains(os.Args[0], "go-build") {
		command = "go run " + o.pkg
	}
	if o.dir != defaultDir {
		command += " -dir " + quote(o.dir)
	}
	if hasPassword.MatchString(o.store) {
		command += " -store YOUR_STORE_URL"
	} else if o.store != "" {
		command += " -store " + quote(o.store)
	}
	return command + " -thread " + quote(o.thread)
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
