"""What the routes read and change: a module for slides, for jobs, for cohorts and so on."""
