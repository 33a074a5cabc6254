"""The marks on the lines of Triton's log that the steps write for people, by which the supervisor finds them."""

NEWS = "tritonpack says: "
FAILURE = "tritonpack failed: "
