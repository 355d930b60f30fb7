package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/config"
)

// arrange rewrites args as the library wants them: the command, its flags,
// "--" and its arguments. So flags work in any place, and an unknown one is
// refused with a suggestion.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	name, args := takeCommand(args)
	command, err := findCommand(commands, name)
	if err != nil {
		return nil, err
	}
	var flags, operands []string
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if arg == "--" {
			operands = append(operands, args...)
			break
		}
		if !isFlag(arg) {
			operands = append(operands, arg)
			continue
		}
		spelled, value, hasValue := strings.Cut(arg, "=")
		flag := findFlag(command, spelled)
		switch {
		case spelled == "-h" || spelled == "--help" || spelled == "-help":
			return []string{"help", name}, nil
		case flag == nil:
			return nil, usagef("%s: unknown flag %s; %s", name, spelled, suggest(spelled, flagNames(command), "ringcdn help "+name))
		case !flag.TakesValue():
			flags = append(flags, arg)
			continue
		case hasValue:
		case len(args) == 0:
			return nil, usagef("%s: %s needs a value", name, spelled)
		default:
			value, args = args[0], args[1:]
		}
		if value, err = plainNumber(flag, value); err != nil {
			return nil, usagef("%s: %w", spelled, err)
		}
		// The library refuses a flag that is given under two of its names.
		long := "--" + flag.Names()[0] + "="
		flags = append(flags, long+value)
		for takesMany(flag) && len(args) > 0 && !isFlag(args[0]) {
			if command.Args && strings.Contains(args[0], "://") {
				break // as one more tag, a URL would seem to be purged
			}
			flags, args = append(flags, long+args[0]), args[1:]
		}
	}
	if len(operands) > 0 && !command.Args {
		// apply takes a config as its argument, so users expect check to.
		if name == "check" {
			return nil, usagef("check takes no arguments; to check a file, run: ringcdn check --config %s", operands[0])
		}
		return nil, usagef("%s takes no arguments, but got %q; see: ringcdn help %[1]s", name, operands[0])
	}
	return slices.Concat([]string{name}, flags, []string{"--"}, operands), nil
}

// takeCommand removes the command's name from args. Of the flags that have a
// separate value, only those that find the cluster may come before it.
func takeCommand(args []string) (name string, rest []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-c" || arg == "--config" || arg == "--join" || arg == "--secret-file":
			i++
		case arg == "--version" || arg == "-version":
			return "version", nil
		case !isFlag(arg):
			return arg, slices.Concat(args[:i], args[i+1:])
		}
	}
	if len(args) == 0 || slices.Contains(args, "-h") || slices.Contains(args, "--help") {
		return "help", nil
	}
	return "", nil
}

// takesMany reports whether the words after a flag's value are more values.
func takesMany(flag cli.DocGenerationFlag) bool { return strings.Contains(flag.GetUsage(), "...`") }

// plainNumber refuses a bad value of a numeric flag, which the library would only call a
// "parse error". It returns the value without leading zeros, which would make it octal.
func plainNumber(flag cli.DocGenerationFlag, value string) (string, error) {
	switch flag.(type) {
	case *cli.IntFlag:
		n, err := strconv.Atoi(value)
		if err != nil {
			return "", fmt.Errorf("%q is not a whole number", value)
		}
		return strconv.Itoa(n), nil
	case *cli.Float64Flag:
		if _, err := strconv.ParseFloat(value, 64); err != nil {
			return "", fmt.Errorf("%q is not a number", value)
		}
	}
	return value, nil
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func findCommand(commands []*cli.Command, name string) (*cli.Command, error) {
	if name == "" {
		return nil, usagef("no command given; see: ringcdn help")
	}
	names := commandNames(commands)
	if i := slices.Index(names, name); i >= 0 {
		return commands[i], nil
	}
	if name == "ringcdn" {
		return nil, usagef("%q is given twice; under systemd, leave it out of ARGS", name)
	}
	return nil, usagef("unknown command %q; %s", name, suggest(name, names, "ringcdn help"))
}

func commandNames(commands []*cli.Command) []string {
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = command.Name
	}
	return names
}

func findFlag(command *cli.Command, spelled string) cli.DocGenerationFlag {
	name := strings.TrimPrefix(strings.TrimPrefix(spelled, "-"), "-")
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag.(cli.DocGenerationFlag)
		}
	}
	return nil
}

// flagNames lists the long names of a command's flags, with their dashes.
func flagNames(command *cli.Command) []string {
	var names []string
	for _, flag := range command.Flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

// suggest offers the name that is nearest to what was typed, or else the help.
func suggest(typed string, names []string, help string) string {
	const maxEdits = 2
	if nearest, edits := config.Nearest(typed, names); edits <= maxEdits {
		return "did you mean " + nearest + "?"
	}
	return "see: " + help
}

// oneArgument returns the only argument of a command.
func oneArgument(c *cli.Context, what string) (string, error) {
	if c.NArg() != 1 {
		return "", usagef("%s needs exactly one %s; see: ringcdn help %[1]s", c.Command.Name, what)
	}
	return c.Args().First(), nil
}
