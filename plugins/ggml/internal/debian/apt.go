package debian

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	suite   = "forky"
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// aptConfig is read after the machine's own, whose proxies and credentials stay in force.
// The machine's hooks would refresh system caches, and without Error-Mode a failed update exits 0.
const aptConfig = `#clear APT::Update;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
Acquire::http::Timeout "20";
`

// unpack extracts llama.cpp and extra packages of the suite under root, with the libraries that they need.
func unpack(ctx context.Context, root string, extra []string) error {
	work := filepath.Join(root, "apt")
	defer os.RemoveAll(work)
	debs := filepath.Join(work, "debs")
	for _, dir := range []string{debs, filepath.Join(work, "lists", "partial"), filepath.Join(work, "empty")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(work, "apt.conf"), []byte(aptConfig), 0o644); err != nil {
		return err
	}
	if err := update(ctx, work); err != nil {
		return err
	}
	packages, err := withLibraries(ctx, work, extra)
	if err != nil {
		return err
	}
	if _, err := apt(ctx, work, "apt-get", append([]string{"download"}, packages...)...); err != nil {
		return err
	}
	files, err := os.ReadDir(debs)
	if err != nil {
		return err
	}
	for _, f := range files {
		if _, err := run(ctx, debs, "dpkg-deb", "--extract", f.Name(), root); err != nil {
			return err
		}
	}
	return nil
}

// update gets the suite's package list from the first of the machine's mirrors that has it.
func update(ctx context.Context, work string) error {
	targets, err := run(ctx, work, "apt-get", "indextargets", "--no-release-info",
		"--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)")
	if err != nil {
		return err
	}
	osRelease, _ := os.ReadFile("/etc/os-release") // without it, only the generic suite names match
	uris := mirrors(targets, string(osRelease))
	if len(uris) == 0 {
		return errors.New("this machine's apt sources name no Debian mirror")
	}
	var errs []error
	for _, uri := range uris {
		line := fmt.Sprintf("deb [arch=%s target=Packages signed-by=%s] %s %s main\n", runtime.GOARCH, keyring, uri, suite)
		if err := os.WriteFile(filepath.Join(work, "sources.list"), []byte(line), 0o600); err != nil {
			return err
		}
		_, err := apt(ctx, work, "apt-get", "update")
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// mirrors picks, from lines of "URI SUITE COMPONENT", the sources that supply the machine's own release.
// A vendor's repository may look the same, but Debian's keyring will not verify it.
func mirrors(targets, osRelease string) []string {
	suites := []string{"oldstable", "stable", "testing", "unstable", "sid"}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if key == "VERSION_CODENAME" || key == "DEBIAN_CODENAME" {
			suites = append(suites, strings.Trim(value, `"`))
		}
	}
	var uris []string
	for line := range strings.Lines(targets) {
		f := strings.Fields(line)
		if len(f) == 3 && slices.Contains(suites, f[1]) && f[2] == "main" && !slices.Contains(uris, f[0]) {
			uris = append(uris, f[0])
		}
	}
	return uris
}

// apt runs one of apt's programs with all of its state under work.
func apt(ctx context.Context, work, program string, args ...string) (string, error) {
	args = append(args, "-qq", "-c", filepath.Join(work, "apt.conf"))
	for _, option := range []string{
		"APT::Architecture=" + runtime.GOARCH,
		"Dir::Cache=" + work,
		"Dir::State::Lists=" + filepath.Join(work, "lists"),
		"Dir::State::status=" + os.DevNull,
		"Dir::Etc::SourceList=" + filepath.Join(work, "sources.list"),
		"Dir::Etc::SourceParts=" + filepath.Join(work, "empty"),
		"Dir::Etc::Preferences=" + os.DevNull,
		"Dir::Etc::PreferencesParts=" + filepath.Join(work, "empty"),
	} {
		args = append(args, "-o", option)
	}
	return run(ctx, filepath.Join(work, "debs"), program, args...)
}

// run returns a command's output, or an error that holds its complaints.
func run(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.WaitDelay = time.Second // apt's download processes may hold the pipes after a cancel
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		return string(out), nil
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if complaints := strings.Join(strings.Fields(stderr.String()), " "); complaints != "" {
		err = errors.New(complaints)
	}
	return "", fmt.Errorf("%s %s: %w", name, args[0], err)
}
