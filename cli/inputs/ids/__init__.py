"""Token ids, in whatever form some program printed or saved them."""
