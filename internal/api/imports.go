package api

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/catalog"
	"shop/internal/order"
)

const (
	importsPath = "/v1/imports"
	maxFile     = 16 << 20
	maxRows     = 100_000
	// uploadTime is for a file to arrive, once it is its turn.
	uploadTime = 30 * time.Second
)

var (
	errFileTooLarge = &order.Error{Code: tooLarge, Detail: "the file is larger than 16 MiB; import it in parts"}
	errTooManyRows  = &order.Error{Code: tooLarge, Detail: "the file has more than 100,000 rows; import it in parts"}
	errImportBusy   = &order.Error{Code: order.Busy, Detail: "another import, or a product that stayed locked, kept this one from finishing in time; nothing was changed"}
)

func (a *api) importProducts(c *gin.Context) (reply, error) {
	dryRun, err := readDryRun(c)
	if err != nil {
		return reply{}, err
	}
	if c.Request.ContentLength > maxFile {
		return reply{}, errFileTooLarge
	}
	allowAnswerIn(c, catalog.Deadline+uploadTime+catalog.Deadline)
	// One file is in memory at a time.
	select {
	case a.importing <- struct{}{}:
		defer func() { <-a.importing }()
	case <-time.After(catalog.Deadline):
		return reply{}, errImportBusy
	}

	file, err := readFile(c)
	if err != nil {
		return reply{}, err
	}
	rows, faults, err := parseProducts(file)
	if err != nil {
		return reply{}, err
	}
	// The sound rows of a faulty file are checked against the products too, so that one answer has every fault.
	result, err := a.Importer.Import(c.Request.Context(), rows, dryRun || faults.Count > 0)
	if more, ok := errors.AsType[*catalog.Faults](err); ok {
		faults.Merge(more)
	}
	switch {
	case faults.Count > 0:
		return reply{}, errors.Join(&order.Error{Code: order.Invalid, Detail: faults.Error()}, faults)
	case err == nil:
		return reply{status: http.StatusOK, body: result}, nil
	case errors.Is(err, catalog.ErrBusy):
		return reply{}, errImportBusy
	}
	a.Log.Warn("an import failed", "error", err)
	if errors.Is(err, catalog.ErrUnknown) {
		return reply{}, &order.Error{Code: order.OutcomeUnknown, Detail: "the commit was sent, but PostgreSQL did not answer; send the same file again"}
	}
	return reply{}, &order.Error{Code: order.Unavailable, Detail: "PostgreSQL is failing (see /readyz and the log); nothing was changed"}
}

// readDryRun is strict, since a misspelt dry run would be a real one.
func readDryRun(c *gin.Context) (dryRun bool, err error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return false, invalid("query", err.Error())
	}
	for name, values := range query {
		if name != "dry_run" {
			return false, invalid(name, "unknown parameter; an import takes dry_run")
		}
		if dryRun, err = strconv.ParseBool(values[0]); err != nil || len(values) > 1 {
			return false, invalid(name, "must be given once, as true or false")
		}
	}
	return dryRun, nil
}

func readFile(c *gin.Context) ([]byte, error) {
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(uploadTime)) // if it fails, so does the read
	file, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, maxFile))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errFileTooLarge
	}
	if err != nil {
		return nil, invalid("body", "it did not arrive whole and in time")
	}
	return file, nil
}
