package stacktest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
)

// lastRelease is the commit that an upgrade must start from.
const lastRelease = "54d1638"

// ReleasedBinary is the path of a build of the last release, made from the
// repository's history on first use. SHOP_TEST_RELEASED_BINARY names one that exists.
var ReleasedBinary = once(buildRelease)

func buildRelease(ctx context.Context) (string, error) {
	if path := os.Getenv("SHOP_TEST_RELEASED_BINARY"); path != "" {
		return path, nil
	}
	run := func(dir, program string, args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("building the release %s, which needs a clone with its history (git fetch --unshallow): %s: %w\n%s", lastRelease, program, err, out)
		}
		return strings.TrimSpace(string(out)), nil
	}
	root, err := run("", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(scratch, lastRelease)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if _, err := run(root, "git", "archive", "--output", filepath.Join(dir, "source.tar"), lastRelease); err != nil {
		return "", err
	}
	if _, err := run(dir, "tar", "-xf", "source.tar"); err != nil {
		return "", err
	}
	// Built as the tests were, it shares their compiled dependencies.
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	_, err = run(dir, "go", "build", fmt.Sprint("-race=", race), "-o", "shop", "./cmd/shop")
	return filepath.Join(dir, "shop"), err
}
