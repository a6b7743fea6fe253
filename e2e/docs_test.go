package e2e_test

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/goccy/go-yaml"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// readFile reads a file by its path from the root of the repository.
func readFile(tb testing.TB, name string) string {
	tb.Helper()
	return string(stacktest.Must(os.ReadFile("../" + name))(tb))
}

// manualPages lists every Markdown file of the manual, by its path from the root of the repository.
func manualPages(t *testing.T) (paths []string) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		paths = append(paths, stacktest.Must(fs.Glob(os.DirFS(".."), pattern))(t)...)
	}
	return paths
}

// The console blocks of a page run in order, as one shell script. Every page that has such a block is tested here,
// except the pages in docs/1-learn, which runsLearnPages tests.
func TestConsoleBlocksOfTheManualRunAsShown(t *testing.T) {
	t.Parallel()
	var tested []string
	for _, page := range manualPages(t) {
		script, shown := sessionOf(readFile(t, page))
		if script == "" || strings.HasPrefix(page, learnFolder) {
			continue
		}
		tested = append(tested, page)
		t.Run(filepath.Base(page), func(t *testing.T) {
			i := serveOne(t, nil)
			shell := exec.CommandContext(t.Context(), "sh", "-ec", strings.ReplaceAll(script, manualAddress, i.Addr))
			shell.Dir, shell.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
			for _, folder := range []string{"bin", "shop-data"} { // as make up leaves them
				stacktest.Check(t, os.Mkdir(filepath.Join(shell.Dir, folder), 0o700))
			}
			stacktest.Check(t, os.Symlink(stacktest.Binary(t), filepath.Join(shell.Dir, "bin/shop")))
			urlFile := filepath.Join(shell.Dir, "shop-data/database-url")
			stacktest.Check(t, os.WriteFile(urlFile, []byte(i.schema.URL), 0o600))

			printed, err := shell.CombinedOutput()
			equal(t, "the session", strings.ReplaceAll(string(printed), "\r", ""), shown)
			stacktest.Check(t, err)
			i.audit()
		})
	}
	contains(t, strings.Join(tested, " "), "events.md", "imports.md", "walkthrough.md")
}

// manualAddress is where `make up` serves.
const manualAddress = "127.0.0.1:8080"

var consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")

// sessionOf returns the commands in a page's console blocks, and the output that the blocks show.
func sessionOf(page string) (script, shown string) {
	var commands, output strings.Builder
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				commands.WriteString(command)
			} else {
				output.WriteString(line)
			}
		}
	}
	return commands.String(), output.String()
}

const learnFolder = "docs/1-learn/"

// nonZero matches any number other than 0. Such a number may be a measurement, which differs from run to run.
var nonZero = regexp.MustCompile(`[\d,.]*[1-9][\d,.]*`)

// runsLearnPages returns a test that runs each command of the pages in docs/1-learn whose numbers match a glob.
// Each line that a page shows must be printed. Spacing may differ, and so may any figure that is not 0.
func runsLearnPages(numbers string) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		plain := func(text string) string {
			return nonZero.ReplaceAllString(strings.Join(strings.Fields(text), " "), "N")
		}
		found := stacktest.Must(fs.Glob(os.DirFS(".."), learnFolder+numbers+"-*.md"))(t)
		equal(t, "there are such pages", len(found) > 0, true)
		for _, page := range found {
			for _, block := range consoleBlock.FindAllStringSubmatch(readFile(t, page), -1) {
				command, shown, _ := strings.Cut(block[1], "\n")
				demo := runLab(t, nil, strings.Fields(strings.TrimPrefix(command, "$ bin/shop "))...)
				for _, r := range demo.runs {
					if r.Scenario == "crash" {
						expectLivenessChecked(t, r)
					}
				}
				for line := range strings.Lines(shown) {
					contains(t, plain(demo.printed), plain(line))
				}
			}
		}
	}
}

// headingAnchors returns the anchor that GitHub gives to each heading of a page.
func headingAnchors(page string) []string {
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)

	for _, page := range append(manualPages(t), "scripts/archive-README.md") {
		folder := strings.TrimPrefix(filepath.Dir(page), "scripts") // that page is at the root of the archive
		for _, match := range link.FindAllStringSubmatch(readFile(t, page), -1) {
			target, anchor := filepath.Join(folder, match[1]), match[2]
			if match[1] == "" {
				target = page
			}
			_, err := os.Stat(filepath.Join("..", target))
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if anchor != "" && !slices.Contains(headingAnchors(readFile(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestTheREADMEOpensWithItsCommandsAndTheTable(t *testing.T) {
	t.Parallel()
	lines := strings.Split(readFile(t, "README.md"), "\n")
	previous := 0
	for _, part := range []struct {
		start  string
		within int
	}{
		{"make demo", 25},
		{"make up", 25},
		{"make loadtest", 25},
		{"LOCK_STRATEGY=", 25},
		{"make test", 25},
		{"| atomic ", 50},
		{"## Three findings", len(lines)},
	} {
		number := 1 + slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, part.start) })
		if number <= previous || number > part.within {
			t.Errorf("%q is on line %d; want it after line %d, and by line %d", part.start, number, previous,
				part.within)
		}
		previous = number
	}
}

// The test uses vegeta's library, which reads the page's targets file as the vegeta command does.
func TestTheManualsVegetaTargetsTakeTheStockAndNoMore(t *testing.T) {
	t.Parallel()
	page := readFile(t, "docs/2-reference/lab.md")
	installed := regexp.MustCompile(`\S+/vegeta/v12@\S+`).FindStringSubmatch(page)[0]
	contains(t, readFile(t, "go.mod"), strings.Replace(installed, "@", " ", 1))

	i := deploy(t, nil).serve(nil)
	body := filepath.Join(t.TempDir(), "decrement.json")
	i.create("flash", 10)
	shown := regexp.MustCompile(`echo '(.*)' > decrement.json`).FindStringSubmatch(page)[1]
	stacktest.Check(t, os.WriteFile(body, []byte(shown), 0o600))
	file := regexp.MustCompile("(?s)```http\n(.*?)```").FindStringSubmatch(page)[1]
	file = regexp.MustCompile(`http://[^/]+`).ReplaceAllString(file, i.URL())
	file = strings.ReplaceAll(file, "@decrement.json", "@"+body)
	targets := stacktest.Must(vegeta.ReadAllTargets(vegeta.NewHTTPTargeter(strings.NewReader(file), nil, nil)))(t)

	attacker := vegeta.NewAttacker()
	answers := map[uint16]int{}
	sent := 0
	rate := vegeta.Rate{Freq: 200, Per: time.Second}
	for result := range attacker.Attack(vegeta.NewStaticTargeter(targets...), rate, 0, "") {
		answers[result.Code]++
		sent++
		if sent == 30 {
			attacker.Stop()
		}
	}
	equal(t, "answers", toJSON(answers), toJSON(map[uint16]int{200: 10, 409: sent - 10}))
}

func TestTheAPIPageHasEveryRouteFieldAndCode(t *testing.T) {
	t.Parallel()
	page := readFile(t, "docs/2-reference/api.md")
	document := stacktest.Must(openapi3.NewLoader().LoadFromFile(openAPIFile))(t)
	var names []string
	for path, item := range document.Paths.Map() {
		if !strings.HasPrefix(path, "/v1/") {
			continue
		}
		for method, operation := range item.Operations() {
			names = append(names, method+" "+path)
			if operation.RequestBody == nil {
				continue
			}
			if body := operation.RequestBody.Value.Content["application/json"]; body != nil {
				names = slices.AppendSeq(names, maps.Keys(body.Schema.Value.Properties))
			}
		}
	}
	codeSchema := document.Components.Schemas["Problem"].Value.Properties["code"].Value
	for _, code := range codeSchema.Extensions["x-extensible-enum"].([]any) {
		names = append(names, code.(string))
	}
	for _, name := range names {
		equal(t, name+" is on the page", strings.Contains(page, "`"+name+"`"), true)
	}
}

func variablesOfServe(t *testing.T) (names []string) {
	t.Helper()
	help, _ := runShop(t, nil, "serve", "--help")
	for _, match := range regexp.MustCompile(`\(\$(\w+)\)`).FindAllStringSubmatch(help, -1) {
		names = append(names, match[1])
	}
	contains(t, strings.Join(names, " "), "LOCK_STRATEGY")
	return names
}

func TestTheSettingsPageHasEveryVariable(t *testing.T) {
	t.Parallel()
	page := readFile(t, "docs/2-reference/settings.md")
	for _, name := range variablesOfServe(t) {
		equal(t, name+" is on the page", strings.Contains(page, "`"+name+"`"), true)
	}
}

func TestComposeGivesShopOnlyWhatItReads(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Image       string
			Environment stack.Settings
			Ports       []string
			Healthcheck struct{ Test []string }
		}
	}
	stacktest.Check(t, yaml.Unmarshal([]byte(readFile(t, "deploy/compose.yaml")), &compose))

	known := variablesOfServe(t)
	instances := 0
	for name, service := range compose.Services {
		equal(t, name+" has a health check", len(service.Healthcheck.Test) > 0, true)
		for _, port := range service.Ports {
			equal(t, port+" is on loopback", strings.HasPrefix(port, "127.0.0.1:"), true)
		}
		if !strings.HasPrefix(name, "shop") {
			continue
		}
		instances++
		contains(t, service.Environment["LOCK_STRATEGY"], "${LOCK_STRATEGY")
		for variable := range service.Environment {
			equal(t, "shop serve reads "+variable, slices.Contains(known, variable), true)
		}
	}
	equal(t, "instances", instances, 2)
}
