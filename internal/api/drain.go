package api

import (
	"github.com/gin-gonic/gin"

	"shop/internal/order"
)

// drain is the middleware that closes connections and fails /readyz once the instance has been asked to stop.
// Requests that still arrive are served.
func (a *api) drain(c *gin.Context) {
	select {
	case <-a.Stopping:
	default:
		return
	}

	// Closing the connection makes the client reconnect, so that a TCP load balancer can pick another instance.
	// If the connection stayed open, the shutdown could close it just as the client sends a request.
	c.Header("Connection", "close")
	if c.FullPath() == "/readyz" {
		sendProblem(c, &order.Error{Code: order.Unavailable, Detail: "this instance is stopping"})
		c.Abort()
	}
}
