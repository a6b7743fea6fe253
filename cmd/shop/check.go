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
	Setup   string   `placeholder:"COMMAND" help:"Runs once, before any instance, as to load a schema."`
	Restock string   `placeholder:"COMMAND" help:"Leaves the product $$SKU with $$STOCK units and no orders."`
	Buy     string   `placeholder:"'METHOD /path'" help:"One order for one unit. {sku} and {buyer} are replaced."`
	Body    string   `placeholder:"TEXT" help:"The order's body. {sku} and {buyer} are replaced."`
	Header  []string `placeholder:"'Name: value'" sep:"none" help:"A header of the order. It may be repeated."`
	SoldIf  string   `placeholder:"REGEXP" help:"A yes is a 2xx whose body matches. By default it is any 2xx."`
	Count   string   `placeholder:"COMMAND" help:"${check_count_help}"`
	Server  []string `placeholder:"NAME=HOST:PORT" help:"${check_server_help}"`

	Pause     *time.Duration `placeholder:"35s" help:"${check_pause_help}"`
	Scenarios string         `default:"all" help:"Some of ${check_scenarios}; or all."`
	Recipes   string         `placeholder:"all" help:"${check_recipes_help} ${recipes}."`
	Out       string         `default:"results" help:"Folder for results.json, results.md, report.html and the logs."`
	Verbose   bool           `help:"Print the story of every failure, and the progress of every recipe."`
}

var checkHelp = kong.Vars{
	"check_start_help":   "Runs one instance in the foreground, by the shell. It listens on 127.0.0.1:$PORT.",
	"check_count_help":   "Prints the number of orders for $SKU. It shows lost orders and unsold stock.",
	"check_server_help":  "A server of yours, such as MySQL. Commands get it as $NAME_ADDR.",
	"check_pause_help":   "The longest that a fault lasts. It must outlast the service's lease.",
	"check_recipes_help": "Check built-in recipes in place of a service: all, or some of",
}

// defaultPause outlasts Redisson's lease of 30 s.
const defaultPause = 35 * time.Second

func (c *checkCmd) Run(ctx context.Context, call *kong.Context) error {
	surviveClosedPipes()

	options := loadtest.CheckOptions{Output: labOutput(call, c.Out, c.Verbose)}
	var err error
	options.Scenarios, err = parseChoices("--scenarios", c.Scenarios, loadtest.CheckScenarios())
	if err != nil {
		return err
	}

	if c.Recipes != "" {
		options.Recipes, err = c.recipes()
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
		return badSetting("--pause", "must be from 1s to 10m")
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

// recipes returns the built-in recipes that --recipes names.
func (c *checkCmd) recipes() ([]recipes.Recipe, error) {
	if c.describesService() {
		return nil, badSetting("--recipes",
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

	order, err := c.order()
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
		Shelf:      loadtest.ShelfCommands{RestockCommand: c.Restock, CountCommand: c.Count},
		Order:      order,
		OwnServers: servers,
		Pause:      defaultPause,
	}, nil
}

var httpMethod = regexp.MustCompile(`^[A-Z]+$`)

func (c *checkCmd) order() (order loadtest.OrderTemplate, err error) {
	words := strings.Fields(c.Buy)
	if len(words) != 2 || !httpMethod.MatchString(strings.ToUpper(words[0])) || !isPath(words[1]) {
		return order, badSetting("--buy", "must be a method and a path with no host, such as 'POST /orders/{sku}'")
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
			return order, badSetting("--header", "must be a name, a colon and a value, such as 'X-User: {buyer}'")
		}
		order.Header.Add(name, value)
	}

	if c.SoldIf != "" {
		order.SoldIf, err = regexp.Compile(c.SoldIf)
		if err != nil {
			return order, badSetting("--sold-if", fmt.Sprint("must be a regular expression: ", err))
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

var serverName = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

// servers returns the address of each --server, under its name.
func (c *checkCmd) servers() (map[string]string, error) {
	servers := map[string]string{}
	taken := []string{"POSTGRES", "POSTGRESQL", "REDIS", "ETCD", "ZOOKEEPER"}
	for _, item := range splitList(strings.Join(c.Server, ",")) {
		name, addr, _ := strings.Cut(item, "=")
		name, addr = strings.TrimSpace(name), strings.TrimSpace(addr)
		host, isAddress := hostOf(addr)
		if !isAddress || host == "" || !serverName.MatchString(name) {
			return nil, badSetting("--server", "must be NAME=HOST:PORT, such as MYSQL=127.0.0.1:3306")
		}

		variable := variableName(name)
		if slices.Contains(taken, variable) {
			return nil, badSetting("--server", fmt.Sprintf("cannot take the name %s, which another server has", name))
		}
		taken = append(taken, variable)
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
		return badSetting("the recipe", "must be one of "+strings.Join(recipeNames(), ", "))
	}
	return recipes.All[i].Serve(ctx)
}
