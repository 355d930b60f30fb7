package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procField returns the value of a "name: value" line in a file under /proc.
func procField(file, name string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", file, name)
}

func describeMachine() string {
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease") // left out if unknown
	return fmt.Sprintf("%s, %d cores, %s %s, %s", model, runtime.NumCPU(), runtime.GOOS, strings.TrimSpace(string(kernel)), runtime.Version())
}

// tcpMemory returns what the buffers of all the host's TCP sockets take.
func tcpMemory() (int64, error) {
	counts, err := procField("/proc/net/sockstat", "TCP")
	if err != nil {
		return 0, err
	}
	_, text, _ := strings.Cut(counts, " mem ")
	pages, err := strconv.ParseInt(text, 10, 64)
	return pages * int64(os.Getpagesize()), err
}

// family returns these processes and their children.
func family(pids ...int) []int {
	var all []int
	for _, pid := range pids {
		all = append(all, pid)
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
		for _, list := range lists {
			text, _ := os.ReadFile(list) // a thread that has ended has none
			for field := range strings.FieldsSeq(string(text)) {
				if child, err := strconv.Atoi(field); err == nil {
					all = append(all, child)
				}
			}
		}
	}
	return all
}

// cpuTime returns the user and system time that processes have used, to the
// nanosecond; /proc has it only to the tick.
func cpuTime(pids ...int) (total time.Duration, err error) {
	for _, pid := range pids {
		const schedulerClock = 2 // as clock_getcpuclockid(3) encodes it
		var t unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t); err != nil {
			return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(t.Nano())
	}
	return total, nil
}

// statusBytes sums a size in the status of processes, such as VmRSS.
func statusBytes(name string, pids ...int) (total int64, err error) {
	for _, pid := range pids {
		value, err := procField(fmt.Sprintf("/proc/%d/status", pid), name)
		if err != nil {
			return 0, err
		}
		kib, err := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
		if err != nil {
			return 0, err
		}
		total += kib << 10
	}
	return total, nil
}

// cores is where the two sides of a measurement run, as taskset spells it.
type cores struct{ server, load string }

// splitCores moves the benchmark, and so all that it starts, to one core for
// the rest of the row, which leaves another to the servers.
func (b *bench) splitCores() (cores, error) {
	allowed, err := procField("/proc/self/status", "Cpus_allowed_list")
	if err != nil {
		return cores{}, err
	}
	// The first and the last may be two threads of one core; taskset can choose others.
	ends := strings.FieldsFunc(allowed, func(r rune) bool { return r == ',' || r == '-' })
	if len(ends) < 2 {
		return cores{}, errors.New("two cores are needed")
	}
	move := func(to string) error {
		_, err := b.output("taskset", "-a", "-c", "-p", to, strconv.Itoa(os.Getpid()))
		return err
	}
	c := cores{server: ends[0], load: ends[len(ends)-1]}
	b.cleanup(func() error { return move(allowed) })
	return c, move(c.load)
}

func pinned(core string, command ...string) []string {
	return append([]string{"taskset", "-c", core}, command...)
}
