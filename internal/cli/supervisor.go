package cli

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// supervisor tells systemd how a member is doing (sd_notify(3)). Without
// $NOTIFY_SOCKET it does nothing.
type supervisor struct {
	log *slog.Logger
	off bool // the member shares its process with others, as in tests
}

func (p *program) supervisor() supervisor { return supervisor{log: p.logger(), off: p.Notify == nil} }

func (s supervisor) notify(lines ...string) {
	if s.off {
		return
	}
	if _, err := daemon.SdNotify(false, strings.Join(lines, "\n")); err != nil {
		s.log.Warn("cannot notify systemd; the unit must allow AF_UNIX", "error", err)
	}
}

// ready also ends a reload. status is shown by systemctl status.
func (s supervisor) ready(status string) {
	s.notify(daemon.SdNotifyReady, "STATUS="+strings.Join(strings.Fields(status), " "))
}

// reload runs do between the notices for a reload.
func (s supervisor) reload(do func() error) error {
	s.notify(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec())
	err := do()
	if err != nil {
		s.ready("Serving with the old config: " + err.Error())
	} else {
		s.ready("Serving")
	}
	return err
}

// stopping asks for as long as the config needs, which may be more than the unit allows.
func (s supervisor) stopping(longest time.Duration) {
	s.notify(daemon.SdNotifyStopping, "STATUS=Stopping", fmt.Sprint("EXTEND_TIMEOUT_USEC=", longest.Microseconds()))
}
