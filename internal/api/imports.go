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
	// uploadTimeout is how long a file may take to arrive, counted from when its import acquires the semaphore.
	uploadTimeout = 30 * time.Second
	// importGCPercent is GOGC during an import. The file's rows stay in memory throughout, and the default of 100 would
	// let the heap grow to twice their size.
	importGCPercent = 40
)

var (
	errFileTooLarge = &order.Error{Code: codeTooLarge, Detail: "the file is larger than 16 MiB; import it in parts"}
	errImportBusy   = &order.Error{
		Code: order.Busy,
		Detail: "the import timed out waiting for another import, or for a product's row lock; " +
			"nothing was changed",
	}
)

func (a *api) importProducts(c *gin.Context) (response, error) {
	options, err := readImportOptions(c)
	if err != nil {
		return response{}, err
	}
	if c.Request.ContentLength > maxFileBytes {
		return response{}, errFileTooLarge
	}

	// The request may wait for the semaphore, then for the upload, and then for the import itself.
	extendWriteDeadline(c, catalog.ImportTimeout+uploadTimeout+catalog.ImportTimeout)
	select {
	case a.importSemaphore <- struct{}{}:
		defer func() { <-a.importSemaphore }()
	case <-time.After(catalog.ImportTimeout):
		return response{}, errImportBusy
	}
	previousGCPercent := debug.SetGCPercent(importGCPercent)
	defer debug.SetGCPercent(previousGCPercent)

	file, err := readUpload(c)
	if err != nil {
		return response{}, err
	}
	// The request's memoryAccount holds a reference to the file's buffer. Dropping that reference lets the buffer be
	// garbage collected once it has been decoded.
	budgetedIOOf(c).account.releaseBuffer()

	result, err := a.Importer.Import(c.Request.Context(), file, options)
	if fileErrs, ok := errors.AsType[*catalog.FileErrors](err); ok {
		// sendProblem takes the code and the detail from the first error, and the list of errors from the second.
		return response{}, errors.Join(&order.Error{Code: order.Invalid, Detail: fileErrs.Error()}, fileErrs)
	}
	switch {
	case errors.Is(err, catalog.ErrTooManyRows):
		err = &order.Error{Code: codeTooLarge, Detail: err.Error()}
	case errors.Is(err, catalog.ErrBusy):
		err = errImportBusy
	}
	return response{status: http.StatusOK, body: result, replayed: result.Replayed}, a.Shop.TranslateError(err)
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
		if bad, ok := errors.AsType[*stock.FieldError](err); ok {
			return invalid(bad.Field, bad.Why) // The error is rebuilt in order to truncate a long field name.
		}
	default:
		return invalid(name, "unknown parameter; an import takes dry_run, columns, create, stock and bad_rows")
	}
	return err
}

func parseBool(name, value string) (bool, error) {
	parsed, err := strconv.ParseBool(value)
	if err != nil {
		return false, invalid(name, "must be true or false")
	}
	return parsed, nil
}

func readUpload(c *gin.Context) ([]byte, error) {
	// Setting a deadline fails only if the connection has failed, which the read then reports.
	_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(uploadTimeout))
	return readRawBody(c, maxFileBytes, errFileTooLarge)
}
