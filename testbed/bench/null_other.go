//go:build !linux

package main

import "errors"

func serveNull(string) error {
	return errors.New("the server that does no work needs Linux")
}
