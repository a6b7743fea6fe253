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
	importsPath = "/v1/imports"
	maxFile     = 16 << 20
	// uploadTime is for a file to arrive, once it is its turn.
	uploadTime = 30 * time.Second
	// importGCPercent is GOGC during an import. Its rows stay in memory throughout, and by default
	// the collector would let as much again pile up in garbage.
	importGCPercent = 40
)

var (
	errFileTooLarge = &order.Error{Code: tooLarge, Detail: "the file is larger than 16 MiB; import it in parts"}
	errImportBusy   = &order.Error{Code: order.Busy, Detail: "another import, or a product that stayed locked, kept this one from finishing in time; nothing was changed"}
)

func (a *api) importProducts(c *gin.Context) (reply, error) {
	options, err := readImportOptions(c)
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
	defer debug.SetGCPercent(debug.SetGCPercent(importGCPercent))

	file, err := readFile(c)
	if err != nil {
		return reply{}, err
	}
	exchangeOf(c).share.release() // or the share would keep the file in memory after its rows have been read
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
	return reply{http.StatusOK, result, result.Replayed}, a.Shop.ClientError(err)
}

// readImportOptions is strict, since a misspelt dry run would be a real one.
func readImportOptions(c *gin.Context) (o catalog.Options, err error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return o, invalid("query", err.Error())
	}
	for name, values := range query {
		if len(values) > 1 {
			return o, invalid(name, "must be given once")
		}
		if err := setImportOption(&o, name, values[0]); err != nil {
			return o, err
		}
	}
	o.IdempotencyKey, err = idempotencyKey(c.Request)
	return o, err
}

func setImportOption(o *catalog.Options, name, value string) (err error) {
	on, notBool := strconv.ParseBool(value)
	switch name {
	case "dry_run":
		o.DryRun = on
	case "create":
		o.EditOnly = !on
	case "stock":
		if o.KeepStock = value == "keep"; !o.KeepStock {
			return invalid(name, "must be keep, or be left out")
		}
		return nil
	case "bad_rows":
		if value != "skip" {
			return invalid(name, "must be skip, or be left out")
		}
		o.SkipBadRows = true
		return nil
	case "columns":
		o.Columns, err = catalog.ParseColumns(value)
		if bad, ok := errors.AsType[*stock.Invalid](err); ok {
			return invalid(bad.Field, bad.Why)
		}
		return err
	default:
		return invalid(name, "unknown parameter; an import takes dry_run, columns, create, stock and bad_rows")
	}
	if notBool != nil {
		return invalid(name, "must be true or false")
	}
	return nil
}

func readFile(c *gin.Context) ([]byte, error) {
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(uploadTime)) // if it fails, so does the read
	return readAll(c, maxFile, errFileTooLarge)
}
