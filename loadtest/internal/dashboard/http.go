package dashboard

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/workload"
)

//go:embed page
var pageFiles embed.FS

// Serve serves the page and its API until ctx ends. The listener must be on a loopback address.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	page, _ := fs.Sub(pageFiles, "page")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /state", d.serveState)
	mux.Handle("POST /switch", actionHandler(ctx, d, d.switchTo))
	mux.Handle("POST /sale", actionHandler(ctx, d, d.switchAndSell))
	mux.Handle("POST /lesson", actionHandler(ctx, d, d.runLesson))
	mux.Handle("POST /restart", actionHandler(ctx, d, d.restartServer))
	mux.Handle("POST /freeze", actionHandler(ctx, d, d.freezeHolder))
	mux.HandleFunc("POST /stop", func(w http.ResponseWriter, _ *http.Request) {
		d.stopSale()
		w.WriteHeader(http.StatusNoContent)
	})

	server := &http.Server{Handler: rejectOtherSites(mux), ReadTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	d.startHealthChecks(ctx)
	err := server.Serve(listener)
	if ctx.Err() != nil {
		err = nil
	}
	cancel()
	d.actionLock <- struct{}{} // never released, so that no action starts a process while the stack shuts down
	d.background.Wait()
	d.fleet.Client.Close()
	return err
}

// rejectOtherSites rejects requests from other sites. A page of another site could post to a loopback address, or use
// DNS rebinding.
func rejectOtherSites(next http.Handler) http.Handler {
	next = new(http.CrossOriginProtection).Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		origin := r.Header.Get("Origin")
		isLoopback := host == "127.0.0.1" || strings.EqualFold(host, "localhost")
		if !isLoopback || origin != "" && origin != "http://"+r.Host {
			http.Error(w, "the dashboard answers only its own page, at 127.0.0.1 or localhost", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// actionHandler returns a handler that decodes the request, acquires d.actionLock and calls run. The call uses the
// dashboard's context and not the request's, so that closing the tab cannot interrupt a restart.
func actionHandler[T any](ctx context.Context, d *Dashboard, run func(context.Context, T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request T
		body := http.MaxBytesReader(w, r.Body, 8<<10)
		err := json.UnmarshalRead(body, &request, json.RejectUnknownMembers(true))
		if err != nil {
			http.Error(w, describeDecodeError(err), http.StatusBadRequest)
			return
		}
		waitCtx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if !d.beginAction(waitCtx) {
			http.Error(w, "a restart or a freeze is under way; try again in a moment", http.StatusConflict)
			return
		}
		defer d.endAction()
		if err := run(ctx, request); err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

// describeDecodeError returns a message for a request body that could not be decoded. It names the form's field, if the
// error identifies one.
func describeDecodeError(err error) string {
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
		field := strings.ReplaceAll(wrong.JSONPointer.LastToken(), "_", " ")
		return field + " has a value that is too large, or of the wrong type"
	}
	return "the request is not one that this page sends; reload the page"
}

// A strategyChoice is a strategy that the form offers.
type strategyChoice struct {
	cluster.Strategy
	// Missing says how to install the strategy's lock server. It is empty if nothing needs to be installed.
	Missing string `json:"missing"`
}

// A shapeChoice is a kind of order that the form offers.
type shapeChoice struct {
	Fields shapeFields `json:"fields"`
	About  string      `json:"about"`
}

// A pageState is the response of GET /state. It has everything that the page shows.
type pageState struct {
	// Started is the time at which `shop up` started. The page uses the time to notice a restart.
	Started    time.Time        `json:"started"`
	Strategies []strategyChoice `json:"strategies"`
	Shapes     []shapeChoice    `json:"shapes"`
	Servers    []serverHealth   `json:"servers"`
	Instances  []instance       `json:"instances"`
	Setup      setup            `json:"setup"`
	Form       plan             `json:"form"`
	Guide      []lesson         `json:"guide"`
	Activity   string           `json:"activity"`
	// WhyNoFreeze says why no holder can be frozen now. It is empty if one can.
	WhyNoFreeze string `json:"no_freeze"`
	Sale        *sale  `json:"sale"`
	Finished    []sale `json:"finished"`
}

func (d *Dashboard) serveState(w http.ResponseWriter, _ *http.Request) {
	state := pageState{Started: d.started, Instances: d.instances.list()}
	for _, s := range d.strategies {
		c := strategyChoice{Strategy: s}
		if err := d.missingServers[s.Server]; err != nil {
			c.Missing = err.Error()
		}
		state.Strategies = append(state.Strategies, c)
	}
	for _, shape := range workload.Shapes {
		state.Shapes = append(state.Shapes, shapeChoice{Fields: shapeFieldsOf(shape), About: shape.String()})
	}
	for _, s := range d.servers {
		state.Servers = append(state.Servers, *s.lastHealth.Load())
	}
	var text []byte
	d.withMutex(func() {
		state.Setup = d.setup
		state.Form = d.form
		state.Activity = d.activity
		state.WhyNoFreeze = d.whyNoFreeze()
		state.Sale = d.sale
		state.Finished = d.finishedSales
		state.Guide = d.lessons()
		text, _ = json.Marshal(state) // these types always marshal
	})
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(text)
}
