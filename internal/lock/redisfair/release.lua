-- Ends an attempt, whether it holds or waits.
remove(owner)
return 0
