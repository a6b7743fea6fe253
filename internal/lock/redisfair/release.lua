-- Ends an attempt, whether it holds or waits.
removeAttempt(owner)
return 0
