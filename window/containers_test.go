package window_test

var containerScenarios []scenario

func holdDelivery(rank, int) func() { return func() {} }
