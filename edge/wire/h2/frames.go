package h2

import (
	"encoding/binary"

	"github.com/ringcdn/ringcdn/internal/mux"
)

const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// Frame types (RFC 9113 §6).
const (
	frameHeaders = mux.Data + 1 + iota
	framePriority
	frameReset
	frameSettings
	framePushPromise
	framePing
	frameGoAway
	frameWindowUpdate
	frameContinuation

	framePriorityUpdate = 0x10 // RFC 9218 §7.1
)

const (
	flagAck        = 0x01
	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
)

// code is an error code (RFC 9113 §7).
type code uint32

const (
	codeNone         code = 0x0
	codeProtocol     code = 0x1
	codeInternal     code = 0x2
	codeFlowControl  code = 0x3
	codeStreamClosed code = 0x5
	codeFrameSize    code = 0x6
	codeRefused      code = 0x7
	codeCompression  code = 0x9
	codeCalm         code = 0xb
)

// fault is a connection error. The client gets the reason in GOAWAY.
type fault struct {
	code   code
	reason string
}

func (f fault) Error() string { return f.reason }

func (c *Conn) handle(f mux.Frame) error {
	if err := c.check(f); err != nil {
		return err
	}
	switch f.Type {
	case frameHeaders:
		return c.onHeaders(f)
	case frameContinuation:
		return c.onFragment(f.Payload, f.Has(flagEndHeaders))
	case mux.Data:
		return c.onData(f)
	case frameWindowUpdate:
		return c.onWindowUpdate(f)
	case frameReset:
		return c.onReset(f.Stream)
	case frameSettings:
		if err := c.onSettings(f); err != nil {
			return err
		}
	case framePing:
		if !f.Has(flagAck) {
			c.out.Add(mux.Frame{Type: framePing, Flags: flagAck, Payload: f.Payload})
		}
	case framePriority:
		if err := checkPriority(f); err != nil {
			return err
		}
		c.onOldPriority(f)
	case framePriorityUpdate:
		if err := c.onPriorityUpdate(f.Payload); err != nil {
			return err
		}
	case framePushPromise:
		return fault{codeProtocol, "a client cannot push"}
	}
	return c.allowance.spend(frameCost)
}

// check reports a frame that is out of place or of the wrong size.
func (c *Conn) check(f mux.Frame) error {
	size, placed, sized := len(f.Payload), true, true
	begun := f.Stream%2 == 1 && f.Stream <= c.lastID
	switch f.Type {
	case mux.Data:
		placed = begun
	case frameHeaders:
		placed = f.Stream%2 == 1
	case framePriority:
		placed, sized = f.Stream != 0, size == prioritySize
	case framePriorityUpdate:
		placed, sized = f.Stream == 0, size >= 4
	case frameReset:
		placed, sized = begun, size == 4
	case frameSettings:
		placed, sized = f.Stream == 0, size%settingSize == 0 && (size == 0 || !f.Has(flagAck))
	case framePing:
		placed, sized = f.Stream == 0, size == 8
	case frameGoAway:
		placed, sized = f.Stream == 0, size >= 8
	case frameWindowUpdate:
		placed, sized = f.Stream == 0 || begun, size == 4
	case frameContinuation:
		placed = f.Stream != 0 && f.Stream == c.headerBlock.id
	}
	switch {
	case !c.settled && (f.Type != frameSettings || f.Has(flagAck)):
		return fault{codeProtocol, "the first frame must be SETTINGS"}
	case c.headerBlock.id != 0 && f.Type != frameContinuation:
		return fault{codeProtocol, "header block interrupted"}
	case !placed:
		return fault{codeProtocol, "frame not allowed on this stream"}
	case !sized:
		return fault{codeFrameSize, "frame of the wrong size"}
	}
	return nil
}

func uint31(payload []byte) uint32 {
	return binary.BigEndian.Uint32(payload) & maxWindow // the top bit is a flag, or reserved
}

func checkPriority(f mux.Frame) error {
	if uint31(f.Payload) == f.Stream {
		return fault{codeProtocol, "stream depends on itself"}
	}
	return nil
}

// unpad returns the payload of a DATA or HEADERS frame, less any padding.
func unpad(f mux.Frame) ([]byte, error) {
	p := f.Payload
	if !f.Has(flagPadded) {
		return p, nil
	}
	if len(p) == 0 || int(p[0]) >= len(p) {
		return nil, fault{codeProtocol, "more padding than frame"}
	}
	return p[1 : len(p)-int(p[0])], nil
}

var errWindow = fault{codeFlowControl, "window too large"}

func (c *Conn) onWindowUpdate(f mux.Frame) error {
	credit := int64(uint31(f.Payload))
	if credit == 0 {
		return fault{codeProtocol, "window update of 0"}
	}
	if f.Stream == 0 {
		if c.out.Grant(credit) > maxWindow {
			return errWindow
		}
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[f.Stream]; s != nil && s.out.Grant(credit) > maxWindow {
		return c.reject(f.Stream, codeFlowControl)
	}
	return nil
}
