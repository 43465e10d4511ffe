// Chatapproval asks for an approval in a chat tool. When the run pauses, a
// webhook brings its question to a bot, which posts a card with buttons; a
// click calls the bot back, and the bot resumes the run.
//
// The chat channel here is the terminal, and the click is made for you.
//
//	go run ./examples/chatapproval [-click reject]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/store/memory"
)

type expense struct {
	Item    string `json:"item"`
	Outcome string `json:"outcome"`
}

func review(ctx context.Context, s *expense) error {
	choice, err := fermata.AskWith(ctx, "Pay for "+s.Item+"?", fermata.AskOptions[string]{
		Schema:   []byte(`{"enum": ["approve", "reject"]}`),
		Deadline: time.Now().Add(48 * time.Hour),
		Default:  "reject",
	})
	if err != nil {
		return err
	}
	if s.Outcome = "Not paid."; choice == "approve" {
		s.Outcome = "Paid."
	}
	return nil
}

func main() {
	click := flag.String("click", "approve", "the button to click")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *click); err != nil {
		fmt.Fprintln(os.Stderr, "chatapproval:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, click string) error {
	channel := make(chan card, 1)
	b, stop, err := start(ctx, channel)
	if err != nil {
		return err
	}
	defer stop()

	err = b.post(ctx, "expense-7", map[string]any{"input": expense{Item: "a standing desk"}, "if_not_exists": "create"})
	if err != nil {
		return err
	}
	question := <-channel
	fmt.Fprintf(out, "bot: %s [%s]\n", question.text, strings.Join(question.buttons, "] ["))
	if err := press(question, click); err != nil {
		return err
	}
	fmt.Fprintf(out, "you: (click %s)\nbot: %s\n", click, (<-channel).text)
	fmt.Fprintf(out, "you: (click %s again)\nbot: %v\n", click, press(question, click))
	return nil
}

// start runs the server and the bot, each on a loopback port.
func start(ctx context.Context, channel chan<- card) (b *bot, stop func(), err error) {
	graph, err := fermata.Workflow("expense", review)
	if err != nil {
		return nil, nil, err
	}
	botPort, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	b = &bot{url: "http://" + botPort.Addr().String(), apiKey: rand.Text(), secret: rand.Text(), channel: channel}
	srv, err := server.New(ctx, server.Config{
		Graphs:        []fermata.AnyGraph{graph},
		Store:         memory.New(),
		APIKeys:       []string{b.apiKey},
		Webhooks:      []string{b.url + "/webhook"},
		WebhookSecret: b.secret,
	})
	if err != nil {
		return nil, nil, errors.Join(err, botPort.Close())
	}
	port, err := srv.Listen("0")
	if err != nil {
		return nil, nil, errors.Join(err, botPort.Close(), srv.Shutdown(ctx))
	}
	b.server = "http://" + port.Addr().String()

	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 2)
	web := &http.Server{Handler: b.handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { served <- web.Serve(botPort) }()
	go func() { served <- errors.Join(srv.Serve(ctx, port), web.Close()) }()
	return b, func() {
		cancel()
		<-served
		<-served
	}, nil
}

// press does what a chat tool does when someone clicks a button.
func press(c card, button string) error {
	response, err := http.PostForm(c.callback, url.Values{"button": {button}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, err := io.ReadAll(response.Body)
	return errors.Join(errors.New(strings.TrimSpace(string(reason))), err)
}
