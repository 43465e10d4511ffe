package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/fermata/fermata/server"
)

// card is a message in the chat channel. A click on a button is posted to callback.
type card struct {
	text     string
	buttons  []string
	callback string
}

// bot stands between the server and the chat tool. A real one would keep its
// two maps in a database, and check who clicked.
type bot struct {
	url, server    string
	apiKey, secret string
	channel        chan<- card

	seen  sync.Map // the IDs of webhooks
	cards sync.Map // a question by the token in its card's callback
}

type question struct{ thread, id string }

func (b *bot) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /webhook", b.webhook)
	mux.HandleFunc("POST /click/{token}", b.click)
	return mux
}

// webhook hears that a run has paused or ended.
func (b *bot) webhook(w http.ResponseWriter, r *http.Request) {
	var run struct {
		ThreadID   string `json:"thread_id"`
		Values     expense
		Error      *struct{ Message string }
		Interrupts []struct {
			ID, Value string
			Schema    struct{ Enum []string } `json:"response_schema"`
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err := errors.Join(err, server.VerifyWebhook(b.secret, r.Header, body), json.Unmarshal(body, &run)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch _, repeated := b.seen.LoadOrStore(r.Header.Get("Webhook-Id"), true); {
	case repeated:
	case run.Error != nil:
		b.channel <- card{text: run.Error.Message}
	case len(run.Interrupts) == 0:
		b.channel <- card{text: run.Values.Outcome}
	default:
		for _, interrupt := range run.Interrupts {
			token := rand.Text()
			b.cards.Store(token, question{run.ThreadID, interrupt.ID})
			b.channel <- card{text: interrupt.Value, buttons: interrupt.Schema.Enum, callback: b.url + "/click/" + token}
		}
	}
}

// click answers a card's question. The server refuses a second answer, and one that is not in the schema.
func (b *bot) click(w http.ResponseWriter, r *http.Request) {
	found, ok := b.cards.Load(r.PathValue("token"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	q := found.(question)
	command := map[string]any{"resume": map[string]string{q.id: r.FormValue("button")}}
	if err := b.post(r.Context(), q.thread, map[string]any{"command": command}); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// post starts a run whose webhook is the bot's.
func (b *bot) post(ctx context.Context, thread string, run map[string]any) error {
	run["assistant_id"], run["webhook"] = "expense", b.url+"/webhook"
	body, err := json.Marshal(run)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.server+"/threads/"+url.PathEscape(thread)+"/runs", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Api-Key", b.apiKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var refusal struct{ Error, Message string }
	switch err := json.NewDecoder(response.Body).Decode(&refusal); {
	case err != nil || response.StatusCode == http.StatusOK:
		return err
	case refusal.Error == "unknown_interrupt":
		return errors.New("that has been decided already")
	default:
		return errors.New(refusal.Message)
	}
}
