package node

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// defaultDataDir returns a member's folder among the user's state. That is not
// the user's cache, which cleaners empty: the folder holds private keys.
//
// Earlier releases used the cache, so a folder that is found there is moved.
// Where that cannot be done, it stays in use.
func defaultDataDir(name string, log *slog.Logger) (string, error) {
	var inCache string
	if cache, err := os.UserCacheDir(); err == nil {
		inCache = dataDirIn(cache, name)
	}
	state, err := userStateDir()
	dir := dataDirIn(state, name)
	if err == nil {
		err = moveDataDir(inCache, dir)
	}
	switch {
	case err == nil:
		if areTwoFolders(inCache, dir) {
			log.Warn("another data folder is not in use; remove it, or choose it with --data", "unused", inCache, "used", dir)
		}
		return dir, nil
	case inCache == "":
		return "", fmt.Errorf("find a data folder: %w; give --data", err)
	}
	log.Warn("keys are kept in a cache folder, which a cleaner may empty; move it, and give --data", "folder", inCache, "error", err)
	return inCache, nil
}

// UsualDataFolders returns glob patterns for the data folders of members that were given none.
func UsualDataFolders() []string {
	patterns := []string{"/var/lib/ringcdn"}
	for _, find := range []func() (string, error){userStateDir, os.UserCacheDir} {
		if base, err := find(); err == nil {
			patterns = append(patterns, dataDirIn(base, "*"))
		}
	}
	return patterns
}

func dataDirIn(base, name string) string { return filepath.Join(base, "ringcdn", name) }

// userStateDir follows the XDG Base Directory Specification.
func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// moveDataDir makes ready the place for a folder, and moves the one at from
// there, if there is one.
func moveDataDir(from, to string) error {
	if exists(to) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(from); errors.Is(err, os.ErrNotExist) {
		// A link may lead to a disk that is not mounted yet. A new folder would hide that disk's for good.
		for _, path := range []string{from, filepath.Dir(from)} {
			if target, err := os.Readlink(path); err == nil && target != to && !exists(path) {
				return fmt.Errorf("%s is a link to %s, which is missing", path, target)
			}
		}
		return nil
	}
	// The operator's own link, as to a larger disk, may be relative.
	if target, err := filepath.EvalSymlinks(from); err == nil && isLink(from) {
		return os.Symlink(target, to)
	}
	return os.Rename(from, to)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// exists follows links.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func areTwoFolders(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && !os.SameFile(infoA, infoB)
}
