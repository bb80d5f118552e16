"""Reports, dataset cards, exports and the Hub."""
