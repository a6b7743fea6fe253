package api

import (
	"github.com/gin-gonic/gin"

	"shop/internal/order"
)

// drain sends traffic elsewhere once the instance has been asked to stop, and serves what still comes.
func (a *api) drain(c *gin.Context) {
	select {
	case <-a.Stopping:
	default:
		return
	}
	// A balancer of TCP connections cannot move those that are open. Left so, one could be closed just as a request is sent on it.
	c.Header("Connection", "close")
	if c.FullPath() == "/readyz" {
		sendProblem(c, &order.Error{Code: order.Unavailable, Detail: "this instance is stopping"})
		c.Abort()
	}
}
