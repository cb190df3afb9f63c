"""From bytes to cells, knowing no layout."""
