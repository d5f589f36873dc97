"""`harness bisect`: a range gives versions, a probe observes one, and a criterion judges that."""
