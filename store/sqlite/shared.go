package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

const (
	patience  = time.Minute
	bePatient = "busy_timeout(60000)"
)

// sharedConnector makes the connections of [Store.DB]. SQLite's own waiting backs
// off to ten tries a second, which can take seconds to find a gap between the
// store's commits. Their transactions wait as the store's do instead.
type sharedConnector struct{ driver.Connector }

type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type sharedConn struct{ driverConn }

func (c sharedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if full, ok := conn.(driverConn); ok && err == nil {
		return sharedConn{full}, nil
	}
	return conn, err
}

func (c sharedConn) BeginTx(ctx context.Context, options driver.TxOptions) (tx driver.Tx, err error) {
	if err := c.pragma(ctx, "busy_timeout(0)"); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = whileBusy(waiting, func() (err error) {
		tx, err = c.driverConn.BeginTx(ctx, options)
		return err
	})
	if failure := c.pragma(ctx, bePatient); failure != nil {
		return nil, errors.Join(failure, driver.ErrBadConn) // closing it ends the transaction
	}
	return tx, err
}

func (c sharedConn) pragma(ctx context.Context, setting string) error {
	_, err := c.ExecContext(context.WithoutCancel(ctx), "PRAGMA "+setting, nil)
	return err
}
