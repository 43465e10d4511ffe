// Package deploygate is a supervised team that changes a manifest, but only once
// a person has approved the diff.
package deploygate

import (
	"cmp"
	"context"
	"strings"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/agent"
	"github.com/fermata/fermata/llm"
)

// The names of the graph, its agents and their tools.
const (
	Name      = "deploygate"
	Retriever = "retriever"
	Coder     = "coder"
	// Reviewer is the tool that shows a change to a person, and applies it if they approve.
	Reviewer = "reviewer"

	searchTool = "search_runbooks"
	listTool   = "list_images"
	draftTool  = "draft_change"
)

// The ways in which a request can end well.
const (
	Applied   = "Applied to prod."
	Cancelled = "Rollout cancelled."
	Unchanged = "Nothing to change: the manifest already has that version."
)

// New returns the team, working on w. Its input is a message such as "ship v2.3".
func New(w *Workspace, model llm.Model) (*fermata.Graph[agent.State], error) {
	retriever, err := agent.New(agent.Config{
		Name: Retriever, Model: model,
		System: "Search the runbooks, and report in a few lines what they say about the task.",
		Tools:  []llm.Tool{llm.NewTool(searchTool, "Search the runbooks by keywords.", w.search)},
	})
	if err != nil {
		return nil, err
	}
	coder, err := agent.New(agent.Config{
		Name: Coder, Model: model,
		System: "Draft the change to the manifest that the task asks for. Report the image and the version.",
		Tools: []llm.Tool{
			llm.NewTool(listTool, "List the manifest's images and their versions.", w.list),
			llm.NewTool(draftTool, "Show the diff of a change, without making it.", w.draft),
		},
	})
	if err != nil {
		return nil, err
	}
	reviewer := agent.GateWith(
		llm.NewTool(Reviewer, "Ask a person to approve a change, and apply it to prod if they do.", w.apply),
		agent.Policy[Change]{Describe: w.describe, NoEdit: true},
	)
	team, err := agent.Supervisor(
		agent.Config{
			Name: Name, Model: model, Tools: []llm.Tool{reviewer}, Budget: agent.Budget{Calls: 30},
			System: "You roll out releases. First ask the retriever what the runbooks say, then have the coder draft " +
				"the change, then send it to the reviewer. Do not retry a rejected change. End with one line on what happened.",
		},
		agent.Member{Graph: retriever, Description: "Finds what the runbooks say about a task."},
		agent.Member{Graph: coder, Description: "Drafts a change to the manifest."},
	)
	if err != nil {
		return nil, err
	}
	return team.With(fermata.Options{Durability: fermata.Sync}), nil
}

type query struct {
	Query string `json:"query"`
}

func (w *Workspace) search(_ context.Context, q query) ([]Passage, error) { return w.Search(q.Query) }

func (w *Workspace) list(context.Context, struct{}) ([]Image, error) { return w.Images() }

func (w *Workspace) draft(_ context.Context, c Change) (string, error) {
	diff, err := w.Diff(c)
	return cmp.Or(diff, Unchanged), err
}

// describe gives the diff that the approval is bound to, so a manifest that has
// changed during the pause means a new question.
func (w *Workspace) describe(ctx context.Context, c Change) (string, error) {
	shown := ""
	for entry, latest := 1, false; !latest; entry++ {
		diff, err := fermata.Do(ctx, "diff", func(context.Context, string) (string, error) {
			latest = true
			return w.Diff(c)
		})
		if err != nil && entry > 1 {
			return "", agent.Fatal(err) // the answer is kept until the file is mended
		} else if err != nil {
			return "", err
		}
		// After a crash in the middle of applying, the change is made and the last diff stands.
		shown = cmp.Or(diff, shown)
	}
	// On a branch from before an approval there is no diff at all, and it asks even so.
	return cmp.Or(shown, Unchanged), nil
}

func (w *Workspace) apply(ctx context.Context, c Change) (string, error) {
	done, err := fermata.Do(ctx, "apply", func(context.Context, string) (string, error) { return Applied, w.Apply(c) })
	return done, agent.Fatal(err)
}

// turn returns the user's last request, and the tool results since.
func turn(messages []llm.Message) (request string, results []llm.Message) {
	for _, m := range messages {
		switch m.Role {
		case llm.RoleUser:
			request, results = m.Text, nil
		case llm.RoleTool:
			results = append(results, m)
		}
	}
	return request, results
}

// Request returns the request that the team last took up.
func Request(s agent.State) string {
	request, _ := turn(s.Messages.Slice())
	return request
}

// Outcome returns [Applied], [Cancelled] or [Unchanged], or "" if the last
// request came to none of them. It goes by what the reviewer's tool did, not by
// what a model says of that.
func Outcome(s agent.State) string {
	_, results := turn(s.Messages.Slice())
	return outcome(results)
}

func outcome(results []llm.Message) (outcome string) {
	for _, m := range results {
		switch {
		case m.Name == Coder && strings.HasPrefix(m.Text, Unchanged):
			outcome = Unchanged
		case m.Name != Reviewer:
		case !m.IsError:
			return Applied
		case agent.Rejected(m):
			outcome = Cancelled
		}
	}
	return outcome
}
