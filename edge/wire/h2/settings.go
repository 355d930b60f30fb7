package h2

import (
	"encoding/binary"

	"github.com/ringcdn/ringcdn/internal/mux"
)

// Settings, and their initial and greatest values (RFC 9113 §6.5.2).
const (
	settingTableSize       = 1
	settingEnablePush      = 2
	settingMaxStreams      = 3
	settingInitialWindow   = 4
	settingMaxFrameSize    = 5
	settingMaxHeaderBytes  = 6
	settingNoOldPriorities = 9 // RFC 9218 §2.1

	settingSize   = 6
	tableSize     = 4096
	defaultWindow = 65535
	maxWindow     = 1<<31 - 1
	maxFrameSize  = 1<<24 - 1
	prioritySize  = 5
)

func (c *Conn) sendSettings() {
	var payload []byte
	for _, s := range [...][2]int{
		{settingMaxStreams, maxStreams}, {settingInitialWindow, streamWindow}, {settingMaxHeaderBytes, c.opts.MaxHeaderBytes},
		{settingNoOldPriorities, 1},
	} {
		payload = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(payload, uint16(s[0])), uint32(s[1]))
	}
	c.out.Add(mux.Frame{Type: frameSettings, Payload: payload})
	c.sendNumber(frameWindowUpdate, 0, connWindow-defaultWindow)
}

// onSettings need not keep the frame size: responses use the smallest that a
// client may ask for.
func (c *Conn) onSettings(f mux.Frame) error {
	if f.Has(flagAck) {
		return nil
	}
	credit, capacity := c.startCredit, uint32(tableSize)
	for p := f.Payload; len(p) > 0; p = p[settingSize:] {
		switch id, value := binary.BigEndian.Uint16(p), binary.BigEndian.Uint32(p[2:]); {
		case (id == settingEnablePush || id == settingNoOldPriorities) && value > 1,
			id == settingMaxFrameSize && (value < mux.MaxData || value > maxFrameSize):
			return fault{codeProtocol, "setting out of range"}
		case id == settingInitialWindow && value > maxWindow:
			return errWindow
		case id == settingInitialWindow:
			credit = int64(value)
		case id == settingTableSize:
			capacity = min(capacity, value)
		case id == settingNoOldPriorities && value == 1:
			c.prioritizes, c.noOldPriorities = true, true
		}
	}
	// Lower the credit before the acknowledgement is sent, and raise it only
	// after, so that no stream sends more than the client expects.
	change := credit - c.startCredit
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.grantAll(min(change, 0))
	frames := c.out.Begin()
	c.table.limit(capacity) // from the very next head after the acknowledgement
	c.out.Commit(mux.Frame{Type: frameSettings, Flags: flagAck}.Append(frames))
	if err == nil {
		err = c.grantAll(max(change, 0))
	}
	if !c.settled {
		c.opts.Busy(false)
	}
	c.startCredit, c.settled = credit, true
	return err
}

func (c *Conn) grantAll(credit int64) error {
	for _, s := range c.streams {
		if s.out.Grant(credit) > maxWindow {
			return errWindow
		}
	}
	return nil
}
