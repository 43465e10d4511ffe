// Command approvals has four questions open at once, three graphs deep, and
// answers them in an order of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/store/memory"
)

// Release is the state of the outer graph.
type Release struct {
	Outcomes fermata.List[string] `json:"outcomes"`
}

// Region is the state of the two graphs inside it.
type Region struct {
	Name      string               `json:"name"`
	Approvals fermata.List[string] `json:"approvals"`
}

// Request is a question, and Decision its answer.
type (
	Request struct {
		Team   string `json:"team"`
		Region string `json:"region"`
	}
	Decision struct {
		Approved bool   `json:"approved"`
		Comment  string `json:"comment,omitempty"`
	}
)

func signOff(team string) func(context.Context, *Region) error {
	return func(ctx context.Context, s *Region) error {
		request := Request{Team: team, Region: s.Name}
		decision, err := fermata.AskWith(ctx, request, fermata.AskOptions[Decision]{Bind: true})
		if decision.Approved {
			s.Approvals.Append(team)
		}
		return err
	}
}

func newRegionGraph() (*fermata.Graph[Region], error) {
	review := fermata.NewBuilder[Region]("review")
	for _, team := range []string{"legal", "security"} {
		review.Node(team, signOff(team))
		review.Edge(fermata.Start, team)
	}
	reviewGraph, err := review.Compile()
	if err != nil {
		return nil, err
	}

	b := fermata.NewBuilder[Region]("region")
	b.Subgraph("review", reviewGraph) // shares the fields that have the same names
	b.Edge(fermata.Start, "review")
	return b.Compile()
}

func newGraph() (*fermata.Graph[Release], error) {
	regionGraph, err := newRegionGraph()
	if err != nil {
		return nil, err
	}
	b := fermata.NewBuilder[Release]("release")
	rollOut := fermata.NewWorker(b, "roll out", func(ctx context.Context, s *Release, name string) error {
		region, err := fermata.Call(ctx, regionGraph, func(r *Region) { r.Name = name })
		if err != nil {
			return err
		}
		s.Outcomes.Append(fmt.Sprint(name, " approved by ", region.Approvals))
		return nil
	})
	rollOut.FanOut(fermata.Start, func(*Release) []string { return []string{"eu", "us"} })
	return b.Compile()
}

func main() {
	graph, err := newGraph()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	thread := graph.Thread(memory.New(), "release-7")
	res, err := thread.Run(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, interrupt := range slices.Backward(res.Interrupts) {
		request, err := fermata.QuestionOf[Request](interrupt)
		if err != nil {
			log.Fatal(err)
		}
		decision := Decision{Approved: request != Request{Team: "legal", Region: "eu"}}
		if res, err = thread.Resume(ctx, fermata.Answers{interrupt.ID: decision}); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s in %s: %v, %d still open\n", interrupt.Path, request.Region, decision.Approved, len(res.Interrupts))
	}
	fmt.Println(res.State.Outcomes)
}
