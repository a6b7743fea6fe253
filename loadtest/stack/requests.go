package stack

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
)

// sendTCPCommand sends a plain-text command, and returns all that the server sends until it closes the connection.
func sendTCPCommand(ctx context.Context, addr, command string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	stopWatchingCtx := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatchingCtx()
	if _, err := io.WriteString(conn, command); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

// HTTPGet returns the body of the response to a GET request. Any status other than 200 is an error.
func HTTPGet(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if res.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", res.Status, body)
	}
	return string(body), err
}
