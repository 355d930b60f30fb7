// Command ringcdn is a CDN that you run on your own hosts.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/ringcdn/ringcdn/internal/cli"
)

func main() {
	process := cli.Process{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Notify: signal.Notify, Ignore: signal.Ignore,
	}
	os.Exit(cli.Run(context.Background(), process, os.Args[1:]))
}
