//go:build !linux

package wan

import (
	"errors"
	"os"
)

var errNeedsLinux = errors.New("network namespaces need Linux")

func moveThreadToNewNamespace() (*os.File, error) { return nil, errNeedsLinux }

func openTUN(string) (*os.File, error) { return nil, errNeedsLinux }
