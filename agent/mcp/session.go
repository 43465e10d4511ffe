package mcp

import (
	"context"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// firstStateless is the first version of the protocol in which a server keeps
// nothing between requests, and so asks its questions in a result.
const firstStateless = "2026-07-28"

// session is one connection to a server.
type session struct {
	*sdk.ClientSession
	// retired ends when no more calls are to be made here.
	retired context.Context
	retire  context.CancelFunc
	// unavailable says that the last request met [faultUnavailable]. A second in a row ends the session.
	unavailable atomic.Bool
	// live holds the calls in flight, to tell which of them an older server's question is about.
	live *liveCalls

	// The SDK takes a call's x-mcp-header arguments from the list of tools that it
	// last read, and has none while it reads another. So a call holds listing for
	// reading until it is written, and listed says that there is a list.
	listing sync.RWMutex
	listed  bool
}

func dial(ctx context.Context, config Config) (*session, error) {
	s := &session{live: newLiveCalls()}
	s.retired, s.retire = context.WithCancel(context.Background())
	client := sdk.NewClient(&sdk.Implementation{Name: "fermata", Version: "1"}, &sdk.ClientOptions{
		Capabilities: &sdk.ClientCapabilities{
			Elicitation: &sdk.ElicitationCapabilities{Form: &sdk.FormElicitationCapabilities{}, URL: &sdk.URLElicitationCapabilities{}},
		},
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true}, // each round is recorded, and may be days after the last
	})
	t := newTransport(config)
	client.AddSendingMiddleware(t.noteVersion)
	client.AddReceivingMiddleware(s.takeQuestions)
	var err error
	if s.ClientSession, err = client.Connect(ctx, t, nil); err != nil {
		s.retire()
		return nil, err
	}
	t.version.Store(&s.InitializeResult().ProtocolVersion)
	return s, nil
}

func (s *session) stateless() bool { return s.InitializeResult().ProtocolVersion >= firstStateless }

// takeQuestions receives what an older server asks in the middle of a call.
func (s *session) takeQuestions(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		params, asks := req.GetParams().(*sdk.ElicitParams)
		if !asks || params == nil {
			return next(ctx, method, req)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.retired, cancel)()
		return s.live.answer(ctx, elicitationOf(params)).result(), nil
	}
}

func (s *session) list(ctx context.Context) (tools []*sdk.Tool, err error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	s.listed = false
	for tool, err := range s.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		tools = append(tools, tool)
	}
	s.listed = true
	return tools, nil
}

// holdList makes sure that the SDK has a list of tools, and keeps it there until release is called.
func (s *session) holdList(ctx context.Context) (release func(), err error) {
	for {
		s.listing.RLock()
		if s.listed {
			return sync.OnceFunc(s.listing.RUnlock), nil
		}
		s.listing.RUnlock()
		if _, err := s.list(ctx); err != nil {
			return nil, err
		}
	}
}
