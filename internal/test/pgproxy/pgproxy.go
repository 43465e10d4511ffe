// Package pgproxy stands between a program and its PostgreSQL, on loopback. It counts
// what the program sends, and can fail as a network or a database does.
package pgproxy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// Proxy passes connections on to one server.
type Proxy struct {
	// URL is the server's, with the proxy's address and with no TLS.
	URL  string
	Addr string

	listener        net.Listener
	network, server string
	running         sync.WaitGroup

	statements, roundTrips atomic.Int64

	mu                 sync.Mutex
	links              map[*link]struct{}
	refusing, readOnly bool
}

// link is one connection through the proxy.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// Start starts a proxy for the server at a postgres:// URL.
func Start(serverURL string) (*Proxy, error) {
	config, err := pgconn.ParseConfig(serverURL)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	p := &Proxy{links: map[*link]struct{}{}}
	p.network, p.server = pgconn.NetworkAddress(config.Host, config.Port)
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	query := address.Query()
	query.Set("sslmode", "disable")
	query.Del("host")
	query.Del("port")
	p.Addr = p.listener.Addr().String()
	address.Host, address.RawQuery = p.Addr, query.Encode()
	p.URL = address.String()
	p.running.Go(p.accept)
	return p, nil
}

// Close breaks every connection, and takes no more.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.Refuse(true)
	p.running.Wait()
	return err
}

// Counts returns how many statements and round trips there have been. A simple query
// counts as one statement, whatever it holds.
func (p *Proxy) Counts() (statements, roundTrips int64) {
	return p.statements.Load(), p.roundTrips.Load()
}

// Refuse breaks every connection and each new one, or stops doing so.
func (p *Proxy) Refuse(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing = on; on {
		p.breakLinksLocked()
	}
}

// Silence makes the connections that are open drop all that is sent either way, and
// never close. New ones work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// Demote breaks every connection and makes the new ones read-only, as happens to the
// old primary in a switchover.
func (p *Proxy) Demote() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readOnly = true
	p.breakLinksLocked()
}

func (p *Proxy) breakLinksLocked() {
	for l := range p.links {
		l.close()
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial(p.network, p.server)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	refusing, readOnly := p.refusing, p.readOnly
	p.links[l] = struct{}{}
	p.mu.Unlock()
	if !refusing {
		p.running.Go(func() {
			if _, _ = io.Copy(unlessSilent{l, client}, server); !l.silent.Load() {
				l.close()
			}
		})
		_ = p.forward(l, readOnly) // a connection ends with an error
		if l.silent.Load() {
			_ = client.Close()
			return // the server never learns that its client has gone
		}
	}
	l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

type unlessSilent struct {
	link *link
	to   io.Writer
}

func (w unlessSilent) Write(data []byte) (int, error) {
	if w.link.silent.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}

// forward passes on what the client sends, a message at a time.
func (p *Proxy) forward(l *link, readOnly bool) error {
	from, to := bufio.NewReader(l.client), bufio.NewWriter(unlessSilent{l, l.server})
	if err := startUp(from, to, readOnly); err != nil {
		return err
	}
	for {
		if from.Buffered() == 0 {
			if err := to.Flush(); err != nil {
				return err
			}
		}
		header, err := from.Peek(5)
		if err != nil {
			return err
		}
		if kind := header[0]; kind == 'Q' || kind == 'E' {
			p.statements.Add(1)
		}
		if kind := header[0]; kind == 'Q' || kind == 'S' {
			p.roundTrips.Add(1)
		}
		if _, err := io.CopyN(to, from, 1+int64(binary.BigEndian.Uint32(header[1:]))); err != nil {
			return err
		}
	}
}

// startUp passes on the first message, which has no kind before its length.
func startUp(from *bufio.Reader, to io.Writer, readOnly bool) error {
	length, err := from.Peek(4)
	if err != nil {
		return err
	}
	message := make([]byte, max(binary.BigEndian.Uint32(length), 4))
	if _, err := io.ReadFull(from, message); err != nil {
		return err
	}
	var startup pgproto3.StartupMessage
	if readOnly && startup.Decode(message[4:]) == nil { // a request to cancel is no such message
		startup.Parameters["default_transaction_read_only"] = "on"
		if message, err = startup.Encode(nil); err != nil {
			return fmt.Errorf("encode the startup message: %w", err)
		}
	}
	_, err = to.Write(message)
	return err
}
