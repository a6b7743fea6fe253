package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/net/http/httpguts"

	"shop/loadtest"
	"shop/loadtest/recipes"
)

type checkCmd struct {
	Start   string   `placeholder:"COMMAND" help:"${check_start_help}"`
	Setup   string   `placeholder:"COMMAND" help:"${check_setup_help}"`
	Restock string   `placeholder:"COMMAND" help:"${check_restock_help}"`
	Buy     string   `placeholder:"'METHOD /path'" help:"${check_buy_help}"`
	Body    string   `placeholder:"TEXT" help:"Body of the --buy request. {sku} and {buyer} are substituted."`
	Header  []string `placeholder:"'Name: value'" sep:"none" help:"${check_header_help}"`
	SoldIf  string   `placeholder:"REGEXP" help:"${check_sold_if_help}"`
	Count   string   `placeholder:"COMMAND" help:"${check_count_help}"`
	Server  []string `placeholder:"NAME=HOST:PORT" help:"${check_server_help}"`

	Pause     *time.Duration `placeholder:"35s" help:"${check_pause_help}"`
	Scenarios string         `default:"all" help:"Comma-separated, or all: ${check_scenarios}."`
	Recipes   string         `placeholder:"all" help:"${check_recipes_help} ${recipes}."`
	Out       string         `default:"results" help:"Folder for results.json, results.md, report.html and the logs."`
	Verbose   bool           `help:"Print a step-by-step trace of every failure, and the progress of every recipe."`
}

var checkHelp = helpTexts{
	"check_start_help": "Shell command that runs one instance in the foreground, listening on 127.0.0.1:$PORT.",
	"check_count_help": "Command that prints the number of stored orders for $SKU. It is needed to detect lost " +
		"orders and unsold stock.",
	"check_server_help": "A server that you run yourself, such as MySQL. Your commands get its address in " +
		"$NAME_ADDR.",
	"check_pause_help":   "Maximum duration of a fault. It must be longer than the service's lease.",
	"check_recipes_help": "Check built-in example services instead of your own. Comma-separated, or all:",
	"check_setup_help":   "Command to run once before any instance starts, for example to load a schema.",
	"check_restock_help": "Command that resets the product $SKU to $STOCK units and no orders.",
	"check_buy_help":     "The request that orders one unit. {sku} and {buyer} are substituted.",
	"check_header_help":  "Header of the --buy request. Repeat the flag for more.",
	"check_sold_if_help": "Count an order as accepted only if the body of its 2xx response matches. By default " +
		"every 2xx counts.",
}

// defaultPause is the default of --pause for the user's own service.
// It is longer than Redisson's default lease of 30 s.
const defaultPause = 35 * time.Second

func (c *checkCmd) Run(ctx context.Context, commandLine *kong.Context) error {
	ignoreSIGPIPE()

	options := loadtest.CheckOptions{Output: labOutput(commandLine, c.Out, c.Verbose)}
	var err error
	options.Scenarios, err = parseChoices("--scenarios", c.Scenarios, loadtest.CheckScenarios())
	if err != nil {
		return err
	}

	if c.Recipes != "" {
		options.Recipes, err = c.selectedRecipes()
		options.Service.Pause = loadtest.RecipePause
	} else {
		options.Service, err = c.service()
	}
	if err != nil {
		return err
	}

	if c.Pause != nil {
		options.Service.Pause = *c.Pause
	}
	if !inRange(options.Service.Pause, time.Second, 10*time.Minute) {
		return settingError("--pause", "must be from 1s to 10m")
	}

	options.Shop, err = os.Executable()
	if err != nil {
		return err
	}
	return loadtest.Check(ctx, options)
}

func recipeNames() (names []string) {
	for _, r := range recipes.All {
		names = append(names, r.Name)
	}
	return names
}

// selectedRecipes returns the built-in recipes that --recipes names.
func (c *checkCmd) selectedRecipes() ([]recipes.Recipe, error) {
	if c.describesService() {
		return nil, settingError("--recipes",
			"checks built-in recipes, and takes none of the flags that describe a service")
	}
	names, err := parseChoices("--recipes", c.Recipes, recipeNames())
	if err != nil {
		return nil, err
	}

	var chosen []recipes.Recipe
	for _, recipe := range recipes.All {
		if slices.Contains(names, recipe.Name) {
			chosen = append(chosen, recipe)
		}
	}
	return chosen, nil
}

// describesService reports whether any flag that describes the user's own service is set.
func (c *checkCmd) describesService() bool {
	text := c.Start + c.Setup + c.Restock + c.Buy + c.Body + c.SoldIf + c.Count
	return text != "" || c.Header != nil || c.Server != nil
}

// service returns the user's own service, as the flags describe it.
func (c *checkCmd) service() (loadtest.Subject, error) {
	required := func(flag, value, what string) error {
		return require(strings.TrimSpace(value) != "", flag, "is required: "+what+". Or try --recipes all")
	}
	err := cmp.Or(
		required("--start", c.Start, "a command that runs one instance on 127.0.0.1:$PORT"),
		required("--restock", c.Restock, "a command that leaves the product $SKU with $STOCK units and no orders"),
		required("--buy", c.Buy, "the request that orders one unit, such as 'POST /orders'"),
	)
	if err != nil {
		return loadtest.Subject{}, err
	}

	order, err := c.orderTemplate()
	if err != nil {
		return loadtest.Subject{}, err
	}
	servers, err := c.servers()
	if err != nil {
		return loadtest.Subject{}, err
	}

	return loadtest.Subject{
		Name:       "yours",
		Start:      c.Start,
		Setup:      c.Setup,
		Inventory:  loadtest.InventoryCommands{RestockCommand: c.Restock, CountCommand: c.Count},
		Order:      order,
		OwnServers: servers,
		Pause:      defaultPause,
	}, nil
}

var httpMethodPattern = regexp.MustCompile(`^[A-Z]+$`)

// orderTemplate returns the request that --buy, --body, --header and --sold-if describe.
func (c *checkCmd) orderTemplate() (order loadtest.OrderTemplate, err error) {
	words := strings.Fields(c.Buy)
	isValid := len(words) == 2 && httpMethodPattern.MatchString(strings.ToUpper(words[0])) && isPath(words[1])
	if !isValid {
		return order, settingError("--buy", "must be a method and a path with no host, such as 'POST /orders/{sku}'")
	}
	order = loadtest.OrderTemplate{
		Method: strings.ToUpper(words[0]),
		Path:   words[1],
		Body:   c.Body,
		Header: http.Header{},
	}

	for _, header := range c.Header {
		name, value, found := strings.Cut(header, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return order, settingError("--header", "must be a name, a colon and a value, such as 'X-User: {buyer}'")
		}
		order.Header.Add(name, value)
	}

	if c.SoldIf != "" {
		order.SoldIf, err = regexp.Compile(c.SoldIf)
		if err != nil {
			return order, settingError("--sold-if", fmt.Sprint("must be a regular expression: ", err))
		}
	}
	return order, nil
}

// isPath reports whether text is a URL's path, with or without a query.
// The text is appended to an instance's address, so anything else could send the order to another host.
func isPath(text string) bool {
	_, err := url.ParseRequestURI(text)
	return err == nil && strings.HasPrefix(text, "/") && !strings.Contains(text, "#")
}

var serverNamePattern = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

// servers returns the address of each --server, under its name.
func (c *checkCmd) servers() (map[string]string, error) {
	servers := map[string]string{}
	// Each name becomes the prefix of an environment variable, so names must be distinct. The servers that the check
	// starts itself already use the names below.
	usedNames := []string{"POSTGRES", "POSTGRESQL", "REDIS", "ETCD", "ZOOKEEPER"}
	for _, item := range splitList(strings.Join(c.Server, ",")) {
		name, addr, _ := strings.Cut(item, "=")
		name, addr = strings.TrimSpace(name), strings.TrimSpace(addr)
		host, isAddress := hostOf(addr)
		if !isAddress || host == "" || !serverNamePattern.MatchString(name) {
			return nil, settingError("--server", "must be NAME=HOST:PORT, such as MYSQL=127.0.0.1:3306")
		}

		variable := envVarName(name)
		if slices.Contains(usedNames, variable) {
			return nil, settingError("--server", "cannot use the name "+name+", which another server already has")
		}
		usedNames = append(usedNames, variable)
		servers[name] = addr
	}
	return servers, nil
}

// recipeCmd serves one recipe. `shop check` starts this command as it would start any other service.
type recipeCmd struct {
	Name string `arg:""`
}

func (c *recipeCmd) Run(ctx context.Context) error {
	i := slices.Index(recipeNames(), c.Name)
	if i < 0 {
		return settingError("the recipe", "must be one of "+strings.Join(recipeNames(), ", "))
	}
	return recipes.All[i].Serve(ctx)
}
