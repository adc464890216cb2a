# Those need a process of their own, with a GPU or the stand-in. They run when their folder is named.
collect_ignore = ["on_card"]
