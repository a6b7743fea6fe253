package api

import (
	"errors"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/catalog"
	"shop/internal/order"
	"shop/internal/stock"
)

const (
	importsPath  = "/v1/imports"
	maxFileBytes = 16 << 20
	// uploadTimeout is how long a file may take to arrive, counted from when its import's turn begins.
	uploadTimeout = 30 * time.Second
	// importGCPercent is GOGC during an import. The file's rows stay in memory throughout, and by default
	// the collector would let as much garbage again build up.
	importGCPercent = 40
)

var (
	errFileTooLarge = &order.Error{Code: tooLarge, Detail: "the file is larger than 16 MiB; import it in parts"}
	errImportBusy   = &order.Error{
		Code: order.Busy,
		Detail: "another import, or a product that stayed locked, kept this one from finishing in time; " +
			"nothing was changed",
	}
)

func (a *api) importProducts(c *gin.Context) (reply, error) {
	options, err := readImportOptions(c)
	if err != nil {
		return reply{}, err
	}
	if c.Request.ContentLength > maxFileBytes {
		return reply{}, errFileTooLarge
	}

	// The request may wait for its turn, then for its file, and then for the import itself.
	allowAnswerIn(c, catalog.Deadline+uploadTimeout+catalog.Deadline)
	select {
	case a.importing <- struct{}{}:
		defer func() { <-a.importing }()
	case <-time.After(catalog.Deadline):
		return reply{}, errImportBusy
	}
	usualGCPercent := debug.SetGCPercent(importGCPercent)
	defer debug.SetGCPercent(usualGCPercent)

	file, err := readFile(c)
	if err != nil {
		return reply{}, err
	}
	// Otherwise the share would keep the file in memory after its rows have been read.
	exchangeOf(c).share.release()

	result, err := a.Importer.Import(c.Request.Context(), file, options)
	if faults, ok := errors.AsType[*catalog.Faults](err); ok {
		return reply{}, errors.Join(&order.Error{Code: order.Invalid, Detail: faults.Error()}, faults)
	}
	switch {
	case errors.Is(err, catalog.ErrTooManyRows):
		err = &order.Error{Code: tooLarge, Detail: err.Error()}
	case errors.Is(err, catalog.ErrBusy):
		err = errImportBusy
	}
	return reply{status: http.StatusOK, body: result, replayed: result.Replayed}, a.Shop.ClientError(err)
}

// readImportOptions refuses unknown parameters, since a misspelt dry_run would otherwise run a real import.
func readImportOptions(c *gin.Context) (catalog.Options, error) {
	var options catalog.Options
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return options, invalid("query", err.Error())
	}

	for name, values := range query {
		if len(values) > 1 {
			return options, invalid(name, "must be given once")
		}
		err = setImportOption(&options, name, values[0])
		if err != nil {
			return options, err
		}
	}

	options.IdempotencyKey, err = readIdempotencyKey(c.Request)
	return options, err
}

func setImportOption(options *catalog.Options, name, value string) (err error) {
	switch name {
	case "dry_run":
		options.DryRun, err = parseBool(name, value)
	case "create":
		var create bool
		create, err = parseBool(name, value)
		options.EditOnly = !create
	case "stock":
		if value != "keep" {
			return invalid(name, "must be keep, or be left out")
		}
		options.KeepStock = true
	case "bad_rows":
		if value != "skip" {
			return invalid(name, "must be skip, or be left out")
		}
		options.SkipBadRows = true
	case "columns":
		options.Columns, err = catalog.ParseColumns(value)
		if bad, ok := errors.AsType[*stock.Invalid](err); ok {
			return invalid(bad.Field, bad.Why) // invalid shortens the field, which the client chose.
		}
	default:
		return invalid(name, "unknown parameter; an import takes dry_run, columns, create, stock and bad_rows")
	}
	return err
}

func parseBool(name, value string) (bool, error) {
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, invalid(name, "must be true or false")
	}
	return on, nil
}

func readFile(c *gin.Context) ([]byte, error) {
	// Setting a deadline fails only if the connection has failed, which the read then reports.
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(uploadTimeout))
	return readAll(c, maxFileBytes, errFileTooLarge)
}
