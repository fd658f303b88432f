package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type manifests struct {
	sets       []*appsv1.StatefulSet
	services   []*corev1.Service
	configMaps []*corev1.ConfigMap
	budgets    []*policyv1.PodDisruptionBudget
	policies   []*networkingv1.NetworkPolicy
}

// read refuses what the API server's strict decoding does: a field that is unknown,
// repeated, in the wrong case or of the wrong type.
func (m *manifests) read(path string) error {
	scheme := runtime.NewScheme()
	text, err := os.ReadFile(path)
	err = errors.Join(err, appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme), policyv1.AddToScheme(scheme))
	if err != nil {
		return err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(string(text), "\n---") {
		object, kind, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return err
		}
		switch object := object.(type) {
		case *appsv1.StatefulSet:
			m.sets = append(m.sets, object)
		case *corev1.Service:
			m.services = append(m.services, object)
		case *corev1.ConfigMap:
			m.configMaps = append(m.configMaps, object)
		case *policyv1.PodDisruptionBudget:
			m.budgets = append(m.budgets, object)
		case *networkingv1.NetworkPolicy:
			m.policies = append(m.policies, object)
		default:
			return fmt.Errorf("nothing checks a %s", kind.Kind)
		}
	}
	return nil
}

// check finds the selectors and names that point at nothing.
func (m *manifests) check() (err error) {
	for _, set := range m.sets {
		own := []*metav1.LabelSelector{set.Spec.Selector}
		for _, spread := range set.Spec.Template.Spec.TopologySpreadConstraints {
			own = append(own, spread.LabelSelector)
		}
		if slices.ContainsFunc(own, func(s *metav1.LabelSelector) bool { return m.selected(s) != set }) {
			err = errors.Join(err, fmt.Errorf("a selector of %s does not select its pods", set.Name))
		}
		if !slices.ContainsFunc(m.budgets, func(b *policyv1.PodDisruptionBudget) bool { return m.selected(b.Spec.Selector) == set }) {
			err = errors.Join(err, fmt.Errorf("%s has no disruption budget", set.Name))
		}
		if !slices.ContainsFunc(m.services, func(s *corev1.Service) bool {
			return s.Name == set.Spec.ServiceName && m.served(s) == set && s.Spec.ClusterIP == corev1.ClusterIPNone && s.Spec.PublishNotReadyAddresses
		}) {
			err = errors.Join(err, fmt.Errorf("no headless service names the pods of %s before they are ready", set.Name))
		}
	}
	for _, service := range m.services {
		for _, port := range service.Spec.Ports {
			if portOf(m.served(service), port.TargetPort) != port.Port {
				err = errors.Join(err, fmt.Errorf("no pod of the service %s has its port %s", service.Name, port.Name))
			}
		}
	}
	for _, policy := range m.policies {
		for _, rule := range policy.Spec.Ingress {
			if slices.ContainsFunc(rule.From, func(p networkingv1.NetworkPolicyPeer) bool { return m.selected(p.PodSelector) == nil }) ||
				slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
					return portOf(m.selected(&policy.Spec.PodSelector), *p.Port) == 0
				}) {
				err = errors.Join(err, fmt.Errorf("the network policy %s names pods or ports that do not exist", policy.Name))
			}
		}
	}
	return err
}

// selected returns the set whose pods a selector matches, or nil.
func (m *manifests) selected(s *metav1.LabelSelector) *appsv1.StatefulSet {
	selector, err := metav1.LabelSelectorAsSelector(s)
	for _, set := range m.sets {
		if err == nil && selector.Matches(labels.Set(set.Spec.Template.Labels)) {
			return set
		}
	}
	return nil
}

func (m *manifests) served(s *corev1.Service) *appsv1.StatefulSet {
	return m.selected(&metav1.LabelSelector{MatchLabels: s.Spec.Selector})
}

// portOf returns the number of a named port of a set's pods, or 0.
func portOf(set *appsv1.StatefulSet, name intstr.IntOrString) int32 {
	if set != nil {
		for _, port := range set.Spec.Template.Spec.Containers[0].Ports {
			if port.Name == name.StrVal {
				return port.ContainerPort
			}
		}
	}
	return 0
}
